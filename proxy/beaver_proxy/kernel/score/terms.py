"""Where the words of a question stand in a document."""

import numpy as np

from beaver_proxy.kernel.arrays import Bytes, Floats, Ints, compiled, inlined
from beaver_proxy.kernel.words import Words, stem_of

_FILTER = (1 << 14) - 1


@compiled
def occurrences(words: Words, stems: Words) -> tuple[Ints, Ints]:
    """The position of each word whose stem is among `stems` (which ascend), and the index of that stem."""
    likely = np.zeros(_FILTER + 1, np.uint8)
    for stem in stems:
        likely[stem & _FILTER] = 1
    positions, count = np.empty(len(words) + 1, np.int32), 0
    for position in range(len(words)):
        positions[count] = position
        count += likely[stem_of(words[position]) & _FILTER]
    indices, hits = np.empty(count, np.int32), 0
    for position in positions[:count]:
        stem, low, size = stem_of(words[position]), 0, len(stems)
        while size > 1:
            low += (size >> 1) * (stems[low + (size >> 1)] <= stem)
            size -= size >> 1
        positions[hits], indices[hits] = position, low
        hits += stems[low] == stem
    return positions[:hits], indices[:hits]


@compiled
def tally(words: Words) -> Bytes:
    """A count-min sketch of whole words, for `count_of`."""
    size = 1024
    while size < 2 * len(words):
        size *= 2
    counts = np.zeros(size, np.uint8)
    for word in words:
        for slot in (word & (size - 1), (word * 0x9E3779B1 >> 29) & (size - 1)):
            counts[slot] += counts[slot] < 255
    return counts


@inlined
def count_of(counts: Bytes, word: int) -> int:
    mask = len(counts) - 1
    return int(min(counts[word & mask], counts[(word * 0x9E3779B1 >> 29) & mask]))


@compiled
def count_terms(words: Words, bounds: Ints, stems: Words, wholes: Words, pairs: Ints, terms: int) -> Floats:
    """[page, term]: how often each term occurs. Terms are the stems, their whole words, then pairs of stems.

    `pairs[a, b]` is the term of stem a followed by stem b, or 0.
    """
    counts = np.zeros((len(bounds) - 1, terms), np.float32)
    positions, indices = occurrences(words, stems)
    page = 0
    for hit in range(len(positions)):
        position, stem = positions[hit], indices[hit]
        while bounds[page + 1] <= position:
            page += 1
        counts[page, stem] += 1
        counts[page, len(stems) + stem] += words[position] == wholes[stem]
        if hit and positions[hit - 1] == position - 1 and pairs[indices[hit - 1], stem]:
            counts[page, pairs[indices[hit - 1], stem]] += 1
    return counts
