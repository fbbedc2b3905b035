"""From the best pages to what they depend on: other mentions of their rare names, and their terms' definitions."""

import numpy as np

from beaver_proxy.kernel.arrays import Bytes, Floats, Ints, compiled
from beaver_proxy.kernel.document import Document
from beaver_proxy.kernel.score.index import count_of, name_at, occurrences
from beaver_proxy.kernel.segment import blocks as b
from beaver_proxy.kernel.segment.pages import Pages
from beaver_proxy.kernel.words import BOUND, CAPITAL, CODE, STEM_SHIFT, WHOLE_SHIFT, Words

HOPS = 12
SOURCES = 3
"""The pages followed in the first hop. Later hops follow only links that are still `STRONG`."""
STRONG = 0.6
RARE = 8
"""A name that occurs more often links only to its definition."""
_MOST_WORDS = 400
_NEAR = 6
"""Words this close to the one that led to a page are the likeliest to lead on."""


def follow(document: Document, pages: Pages, counts: Bytes, stems: Words, scores: Floats) -> Floats:
    """How strongly each page is linked to, from 0 to 1. `stems` are the question's."""
    links, expanded = np.zeros_like(scores), np.zeros(len(scores), np.bool_)
    entries = np.full(len(scores), -1, np.int32)
    strengths = scores
    for _ in range(HOPS):
        sources = _strongest(strengths, expanded, SOURCES, STRONG)
        if not len(sources):
            break
        expanded[sources] = True
        leads, lead_strengths = _leads(
            document.words, pages.words, counts, stems, sources, strengths, entries
        )
        keys, key_of = np.unique(document.words[leads] >> WHOLE_SHIFT, return_inverse=True)
        found = occurrences(document.words, WHOLE_SHIFT, keys)
        _credit(
            document.data,
            document.words,
            document.word_starts,
            pages,
            counts,
            leads,
            key_of,
            lead_strengths,
            *found,
            links,
            entries,
        )
        strengths = links
    return links


@compiled
def _strongest(strengths: Floats, expanded: Bytes, most: int, least: float) -> Ints:
    best = np.full(most + 1, -1, np.int32)
    count = 0
    for page in range(len(strengths)):
        if strengths[page] >= least and not expanded[page]:
            place = count
            while place and strengths[best[place - 1]] < strengths[page]:
                best[place], place = best[place - 1], place - 1
            best[place], count = page, min(count + 1, most)
    return best[:count]


@compiled
def _leads(
    words: Words, bounds: Ints, counts: Bytes, stems: Words, sources: Ints, strengths: Floats, entries: Ints
) -> tuple[Ints, Floats]:
    """The words of the source pages that may be names, and how likely each is to matter."""
    leads = np.empty(len(sources) * _MOST_WORDS, np.int32)
    likely, count = np.empty(len(leads), np.float32), 0
    for page in sources:
        first, last = bounds[page], min(bounds[page + 1], bounds[page] + _MOST_WORDS)
        asked = occurrences(words[first:last], STEM_SHIFT, stems)[0] + first
        entry, fewest = entries[page], 256
        for position in asked if entry < 0 else asked[:0]:
            if count_of(counts, words[position] >> WHOLE_SHIFT) < fewest:
                entry, fewest = position, count_of(counts, words[position] >> WHOLE_SHIFT)
        for position in range(first, last):
            word, uses = words[position], count_of(counts, name_at(words, position))
            alone = count_of(counts, word >> WHOLE_SHIFT)
            shaped = word & (CAPITAL | CODE | BOUND)
            if position == entry or b.among(position, asked) or alone < 2 or (uses > RARE and not shaped):
                continue
            shape = 0.97 if word & CODE else 0.8 if shaped else 0.35
            leads[count] = position
            likely[count] = strengths[page] * shape * (1 if abs(position - entry) <= _NEAR else 0.8)
            count += 1
    return leads[:count], likely[:count]


@compiled
def _credit(
    data: Bytes,
    words: Words,
    word_starts: Ints,
    pages: Pages,
    counts: Bytes,
    leads: Ints,
    key_of: Ints,
    likely: Floats,
    positions: Ints,
    keys: Ints,
    links: Floats,
    entries: Ints,
) -> None:
    """Raise `links` for the pages at `positions`, and note in `entries` the word that led to each."""
    lead_of = np.full(len(leads), -1, np.int32)
    for index in range(len(leads)):
        if lead_of[key_of[index]] < 0 or likely[index] > likely[lead_of[key_of[index]]]:
            lead_of[key_of[index]] = index
    page = 0
    for hit in range(len(positions)):
        position, index = positions[hit], lead_of[keys[hit]]
        while pages.words[page + 1] <= position:
            page += 1
        lead = leads[index]
        if pages.words[page] <= lead < pages.words[page + 1]:
            continue
        same_name = name_at(words, position) == name_at(words, lead)
        uses = count_of(counts, name_at(words, lead) if same_name else words[lead] >> WHOLE_SHIFT)
        strength = likely[index] * (1 if uses <= 3 else 3 / uses if uses <= RARE else 0)
        numbered = (
            words[lead] & BOUND
            and b.is_digit(data[word_starts[position]])
            and position - pages.words[page] < 2
        )
        if (same_name or numbered) and _defines(data, words, word_starts, pages, page, position):
            strength = likely[index] * (
                1 if uses <= 8 * RARE or numbered or pages.kinds[page] != b.SECTION else 0.5
            )
        if strength > links[page]:
            links[page], entries[page] = strength, position


@compiled
def _defines(data: Bytes, words: Words, word_starts: Ints, pages: Pages, page: int, position: int) -> bool:
    """Whether a name that ends with this word is what a heading or function is about, or is defined in quotes."""
    if (
        position + 1 < len(words)
        and words[position + 1] & BOUND
        and not b.is_digit(data[word_starts[position]])
    ):
        return False
    first = position
    while first > max(pages.words[page], position - 5) and words[first] & BOUND:
        first -= 1
    start = word_starts[first]
    if pages.kinds[page] == b.SECTION:
        return bool(first - pages.words[page] <= 1)
    if pages.kinds[page] == b.FUNCTION and first - pages.words[page] <= 3:
        end = word_starts[position]
        while end < len(data) - 1 and (b.is_letter(data[end]) or b.is_digit(data[end])):
            end += 1
        return data[end] in (ord("("), b.COLON)
    quoted = start > 0 and (data[start - 1] == b.QUOTE or data[start - 1] == 0x9C)
    return bool(quoted and words[first] & CAPITAL and pages.kinds[page] not in (b.RECORD, b.ROW, b.ENTRY))
