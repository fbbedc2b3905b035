"""The sentences of a short text, each as features: what its words mean, and how they are spelt."""

import re

import numpy as np
from numpy.typing import NDArray

from beaver_proxy.kernel import letters, vocabulary
from beaver_proxy.kernel.intent import linear
from beaver_proxy.kernel.table import Table

_GRAM_BITS = 18
_MOST_CHARACTERS = 400
_MOST_SENTENCES = 12
_SENTENCE_END = re.compile(r"(?<=[.?!؟।])\s+|(?<=[。？！])|\n")


def sentences(text: str) -> list[str]:
    """Of a long text, only the first and last: that is where a request stands."""
    half, reach = _MOST_SENTENCES // 2, _MOST_SENTENCES * _MOST_CHARACTERS // 2
    if len(text) > 2 * reach:
        text = f"{text[:reach]}\n{text[-reach:]}"
    found = [piece.strip() for piece in _SENTENCE_END.split(text) if any(map(str.isalpha, piece))]
    return found if len(found) <= _MOST_SENTENCES else found[:half] + found[-half:]


def features(table: Table, sentence: str) -> linear.Features:
    text = f" {sentence[:_MOST_CHARACTERS].lower()}"
    rows = table.rows[vocabulary.encoding().encode_ordinary(text)]
    rows = rows[rows > 0]
    fading = 0.6 ** np.arange(len(rows))
    shape = [
        np.log(1 + len(rows)) / 2,
        min(len(re.findall(r"(?<=\w )[A-ZА-Я]", sentence)), 3) / 3,
        bool(re.search(r"\d", text)),
        1,
    ]
    return linear.join(
        _spelling(table, text + " "),
        linear.dense(0.5 * _unit(linear.pooled(table, rows, np.ones(len(rows))))),
        linear.dense(0.3 * _unit(linear.pooled(table, rows, fading))),
        linear.dense(0.5 * np.array(shape)),
    )


def _spelling(table: Table, text: str) -> linear.Features:
    """Hashed runs of three to five characters, and of one or two in scripts that do not part their words."""
    codes = np.frombuffer(text.encode("utf-16-le", "surrogatepass"), np.uint16)
    known = table.letters[codes]
    folded, unspaced = known & 0xFFFF, known >> 16 == letters.UNSPACED
    grams, runs = [], np.zeros(len(codes) + 1, np.uint32)
    for length in range(1, 6):
        runs = (runs[:-1] + folded[length - 1 :]) * np.uint32(2_654_435_761)
        grams.append(runs if length > 2 else runs[unspaced[: len(runs)]])
    slots = np.unique(np.concatenate(grams) >> 32 - _GRAM_BITS)
    return linear.Features(1 << _GRAM_BITS, slots, _unit(np.ones(len(slots))))


def _unit(vector: NDArray[np.float64]) -> NDArray[np.float64]:
    return vector / max(float(np.sqrt((vector * vector).sum())), 1e-9)
