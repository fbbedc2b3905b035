"""Finding and counting words, a pass over the document at a time. That is cheaper than building an index."""

import numpy as np

from beaver_proxy.kernel.arrays import Bytes, Ints, compiled, inlined
from beaver_proxy.kernel.words import BOUND, WHOLE_SHIFT, Words

_FILTER = (1 << 14) - 1


@compiled
def occurrences(words: Words, shift: int, keys: Words) -> tuple[Ints, Ints]:
    """The position of each word that, shifted, is among `keys` (which ascend), and the index of its key."""
    likely = np.zeros(_FILTER + 1, np.uint8)
    for key in keys:
        likely[key & _FILTER] = 1
    positions, count = np.empty(len(words) + 1, np.int32), np.uint64(0)
    for position in range(len(words)):
        positions[count] = position
        count += likely[words[position] >> shift & _FILTER]
    indices, hits = np.empty(count, np.int32), 0
    for position in positions[:count]:
        key, low, size = words[position] >> shift, 0, len(keys)
        while size > 1:
            low += (size >> 1) * (keys[low + (size >> 1)] <= key)
            size -= size >> 1
        positions[hits], indices[hits] = position, low
        hits += keys[low] == key
    return positions[:hits], indices[:hits]


@inlined
def name_at(words: Words, position: int) -> int:
    """The whole word, together with the one before if the two are one name."""
    word = int(words[position])
    before = int(words[position - 1]) >> WHOLE_SHIFT if word & BOUND else 0
    return (word >> WHOLE_SHIFT) ^ (before * 3)


@compiled
def tally(words: Words) -> Bytes:
    """A count-min sketch of whole words and of names, for `count_of`."""
    size = 1 << 12
    while size < 2 * len(words):
        size *= 2
    counts = np.zeros(size, np.uint8)
    for position in range(len(words)):
        _count(counts, words[position] >> WHOLE_SHIFT)
        if words[position] & BOUND:
            _count(counts, name_at(words, position))
    return counts


@inlined
def _slots(key: int, size: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(key & (size - 1)), np.uint64((key >> 7 ^ key >> 35) & (size - 1))


@inlined
def _count(counts: Bytes, key: int) -> None:
    first, second = _slots(key, len(counts))
    counts[first] += counts[first] < 255
    counts[second] += counts[second] < 255


@inlined
def count_of(counts: Bytes, key: int) -> int:
    first, second = _slots(key, len(counts))
    return int(min(counts[first], counts[second]))


@compiled
def counts_of(counts: Bytes, words: Words) -> Ints:
    found = np.empty(len(words), np.int32)
    for index in range(len(words)):
        found[index] = count_of(counts, words[index] >> WHOLE_SHIFT)
    return found
