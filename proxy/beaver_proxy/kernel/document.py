"""Texts read once: their bytes, tokens and words, laid end to end."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beaver_proxy.kernel import vocabulary
from beaver_proxy.kernel.arrays import Bytes, Ids, Ints, compiled
from beaver_proxy.kernel.options import EncodingName
from beaver_proxy.kernel.recent import Recent
from beaver_proxy.kernel.table import Table
from beaver_proxy.kernel.vocabulary import SEPARATOR, SEPARATOR_ID
from beaver_proxy.kernel.words import Words, find_words

CACHE_BYTES = 40 << 20
SLICE = 12_000
"""Characters in a slice: the unit of caching and of work for a thread."""

# tiktoken never joins a letter or digit to what follows here, so slices have the tokens of the whole.
_SAFE_END = re.compile(r"[^\W_](?=[ \n,\"。，])|[^\s\x00-\x1f](?= )|\n(?=\w)|" + re.escape(SEPARATOR))
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Document:
    texts: Sequence[str]
    data: Bytes
    """The texts in UTF-8, with `SEPARATOR` between them."""
    ids: Ids
    offsets: Ints
    """The byte at which each token starts, and then the size of `data`."""
    words: Words
    word_starts: Ints
    starts: Ints
    """The byte at which each text starts."""
    ends: Ints
    counts: Ints
    """The tokens of each text, in the encoding that was asked for."""
    tokens: int
    scope: str
    """Whose it is. What is cached for one scope is never used for another."""

    def end_of_separator(self, text: int) -> int:
        """Where the next text starts, or the document ends."""
        return int(self.starts[text + 1]) if text + 1 < len(self.starts) else len(self.data)

    def part(self, first: int, stop: int) -> "Document":
        """Some of the texts, each with the separator after it."""
        if stop - first == len(self.texts):
            return self
        start, end = ends = np.array([self.starts[first], self.end_of_separator(stop - 1)], np.int32)
        tokens, words = (
            slice(*np.searchsorted(self.offsets, ends)),
            slice(*np.searchsorted(self.word_starts, ends)),
        )
        return Document(
            texts=self.texts[first:stop],
            data=self.data[start:end],
            ids=self.ids[tokens],
            offsets=self.offsets[tokens.start : tokens.stop + 1] - start,
            words=self.words[words],
            word_starts=self.word_starts[words] - start,
            starts=self.starts[first:stop] - start,
            ends=self.ends[first:stop] - start,
            counts=self.counts[first:stop],
            tokens=int(self.counts[first:stop].sum()),
            scope=self.scope,
        )


class _Slice(NamedTuple):
    ids: Ids
    words: Words
    word_starts: Ints


class Reader:
    """Tokenises on every core, and remembers recent slices within `CACHE_BYTES`."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._recent: Recent[_Slice] = Recent(CACHE_BYTES)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._helpers = min(cores, 8) - 1
        self._pool = ThreadPoolExecutor(max(self._helpers, 1), "beaver-read")

    def read(self, texts: Sequence[str], scope: str = "", encoding: EncodingName = "o200k_base") -> Document:
        pieces = [_utf8(piece) for piece in _slices(SEPARATOR.join(texts))]
        slices = self._recall([(scope, piece) for piece in pieces])
        return self._join(texts, pieces, slices, encoding, scope)

    def read_once(self, text: str) -> Document:
        """For a question, which is not worth a place in the cache."""
        pieces = [_utf8(piece) for piece in _slices(text)]
        return self._join([text], pieces, [self._analyse(piece) for piece in pieces], "o200k_base", "")

    def _join(
        self,
        texts: Sequence[str],
        pieces: list[bytes],
        slices: list[_Slice],
        encoding: EncodingName,
        scope: str,
    ) -> Document:
        ids = np.concatenate([part.ids for part in slices])
        word_starts = np.concatenate([part.word_starts for part in slices])
        _shift(word_starts, np.array([(len(s.words), len(p)) for s, p in zip(slices, pieces, strict=True)]))
        offsets = _offsets(ids, self._table.lengths)
        firsts, lasts = counted = _text_tokens(ids, len(texts))
        if encoding != "o200k_base":
            counted = _text_tokens(
                np.concatenate([_encode(p.decode(), encoding) for p in pieces]), len(texts)
            )
        counts = counted[1] - counted[0]
        return Document(
            texts=texts,
            data=np.frombuffer(b"".join(pieces), np.uint8),
            ids=ids,
            offsets=offsets,
            words=np.concatenate([part.words for part in slices]),
            word_starts=word_starts,
            starts=offsets[firsts],
            ends=offsets[lasts],
            counts=counts,
            tokens=int(counts.sum()),
            scope=scope,
        )

    def _analyse(self, piece: bytes) -> _Slice:
        words = find_words(np.frombuffer(piece, np.uint8), self._table.letters)
        return _Slice(_encode(piece.decode(), "o200k_base"), *words)

    def _recall(self, keys: list[tuple[str, bytes]]) -> list[_Slice]:
        found = {key: part for key in keys if (part := self._recent.get(key))}
        missing = [key for key in dict.fromkeys(keys) if key not in found]
        queue = iter(missing)

        def work() -> None:
            for key in queue:
                found[key] = part = self._analyse(key[1])
                self._recent.put(key, part, len(key[1]) + 4 * len(part.ids) + 12 * len(part.words) + 1000)

        helpers = [self._pool.submit(work) for _ in range(min(self._helpers, len(missing) - 1))]
        work()
        for helper in helpers:
            if not helper.cancel():  # one that is still queued behind other requests has nothing left to do
                helper.result()
        return [found[key] for key in keys]


def count_tokens(text: str, encoding: EncodingName = "o200k_base") -> int:
    """The tokens of a text, separators aside."""
    return sum(int(np.count_nonzero(_encode(piece, encoding) != SEPARATOR_ID)) for piece in _slices(text))


def _slices(text: str) -> Iterator[str]:
    """Ends depend only on what comes before them, so a text that grows keeps its earlier slices."""
    start = 0
    while len(text) - start > SLICE * 1.25:
        safe = _SAFE_END.search(text, start + SLICE, start + 2 * SLICE)
        end = safe.end() if safe else start + 2 * SLICE
        straddler = text.find(SEPARATOR, end - len(SEPARATOR) + 1, end + len(SEPARATOR) - 1)
        end = straddler if straddler >= 0 else end
        yield text[start:end]
        start = end
    yield text[start:]


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:  # one character for one, so that positions hold
        return _SURROGATE.sub("\ufffd", text).encode()


def _encode(text: str, encoding: EncodingName) -> Ids:
    if not text:
        return np.empty(0, np.uint32)
    encoder = vocabulary.encoding(encoding)
    try:
        return encoder.encode_to_numpy(text, allowed_special={SEPARATOR}, disallowed_special=())
    except UnicodeEncodeError:
        return _encode(_utf8(text).decode(), encoding)


def _text_tokens(ids: Ids, texts: int) -> tuple[Ints, Ints]:
    """The first token of each text, and the one after its last."""
    edges = np.concatenate(([-1], np.flatnonzero(ids == SEPARATOR_ID), [len(ids)]), dtype=np.int32)
    return edges[:texts] + 1, edges[1 : texts + 1]


@compiled
def _offsets(ids: Ids, lengths: Bytes) -> Ints:
    offsets = np.empty(len(ids) + 1, np.int32)
    offsets[0] = at = 0
    for index in range(len(ids)):
        at += lengths[ids[index]]
        offsets[index + 1] = at
    return offsets


@compiled
def _shift(word_starts: Ints, sizes: Words) -> None:
    """Make each slice's positions count from the start of the document. `sizes` has (words, bytes) rows."""
    first = base = 0
    for words, size in sizes:
        part = word_starts[first : first + words]
        part += base
        first, base = first + words, base + size
