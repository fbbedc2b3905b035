"""Reads `usage` out of the bytes of a reply, plain or streamed, in any of the APIs' shapes.

Chunks are only collected as they pass. They are searched in batches, and nothing but the usage objects is
parsed. A quote inside a JSON string is escaped, so a model's own text can never match these patterns.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

BYTES_PER_TOKEN = 4

_BATCH = 1 << 15
_OVERLAP = 1 << 12  # longer than any usage object
_USAGE = re.compile(rb'"usage"\s*:\s*(?=\{)')
_MODEL = re.compile(rb'"model"\s*:\s*"([^"\\]{1,200})"')
_STRING = rb'"\s*:\s*"((?:[^"\\]++|\\.)++)"'
_TEXT = re.compile(rb'"(?:content|text|arguments|partial_json|thinking|reasoning(?:_content)?)' + _STRING)
_DELTA = re.compile(rb'"delta' + _STRING)
_decode = json.JSONDecoder().raw_decode


@dataclass(slots=True)
class Usage:
    prompt: float = 0
    """All of the prompt's tokens, those that were read from the cache or written to it included."""
    output: float = 0
    read: float = 0
    written: float = 0
    written_long: float = 0
    """Written for an hour or more; no part of `written`."""


class Meter:
    __slots__ = ("_chunks", "_counts", "_events", "_guess", "_size", "_text", "model")

    def __init__(self, api: str, content_type: str) -> None:
        self.model = ""
        self._events = "event-stream" in content_type
        # A Responses stream repeats its text in several closing events.
        self._text = _DELTA if self._events and api == "responses" else _TEXT
        self._chunks: list[bytes] = []
        self._size = 0
        self._counts: dict[str, int] = {}
        self._guess = 0

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size > _BATCH:
            self._read_batch()

    def finish(self, prompt: int, complete: bool) -> tuple[Usage, bool]:
        """The usage, and whether any of it is estimated. `prompt` stands in where the reply gives none."""
        data = b"".join(self._chunks)
        self._search(data)
        counts = self._counts
        read = counts.get("cached_tokens") or counts.get("prompt_cache_hit_tokens", 0)
        written = counts.get("cache_write_tokens", 0)
        total = counts.get("prompt_tokens")
        apart = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        if total is None and "input_tokens" in counts:
            total = counts["input_tokens"] + sum(apart)
        read, written = read or apart[0], written or apart[1]
        output = counts.get("completion_tokens", counts.get("output_tokens", 0))
        estimated = not total or not (complete or self._ends_in_usage(data))
        if estimated:
            output = max(output, self._guess + self._estimate(data))
        long = min(written, counts.get("ephemeral_1h_input_tokens", 0))
        return Usage(max(total or prompt, read + written), output, read, written - long, long), estimated

    def _read_batch(self) -> None:
        data = b"".join(self._chunks)
        self._search(data)
        end = data.rfind(b"\n", 0, -_OVERLAP) + 1 if self._events else 0
        if end:
            self._guess += self._estimate(data[:end])
        else:
            end = len(data) - _OVERLAP
            self._guess += end // BYTES_PER_TOKEN
        self._chunks = [data[end:]]
        self._size = len(data) - end

    def _search(self, data: bytes) -> None:
        if not self.model and (named := _MODEL.search(data)):
            self.model = named[1].decode(errors="replace")
        for found in _USAGE.finditer(data):
            try:
                usage, _ = _decode(data[found.end() : found.end() + _OVERLAP].decode("latin-1"))
            except (ValueError, RecursionError):
                continue  # it ends in the next batch, or never
            self._note(usage)

    def _note(self, usage: dict[str, Any]) -> None:
        """A later count replaces an earlier one: streams report running totals."""
        for name, value in usage.items():
            if type(value) is int and 0 <= value < 1 << 40:
                self._counts[name] = value
            elif name in ("prompt_tokens_details", "input_tokens_details", "cache_creation") and (
                type(value) is dict
            ):
                self._note(value)

    def _ends_in_usage(self, data: bytes) -> bool:
        """Whether no output follows the last report. Clients hang up as soon as they see a stream's end."""
        last = max((found.end() for found in _USAGE.finditer(data)), default=0)
        return last > 0 and not self._text.search(data, last)

    def _estimate(self, data: bytes) -> int:
        pieces = self._text.findall(data)
        return max(len(pieces), sum(map(len, pieces)) // BYTES_PER_TOKEN)
