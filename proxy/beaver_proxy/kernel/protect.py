"""What is kept whatever the question: rules and standing orders."""

import re

import numpy as np

from beaver_proxy.kernel.arrays import Ints, Mask
from beaver_proxy.kernel.document import Document
from beaver_proxy.kernel.intent import Intent
from beaver_proxy.kernel.options import Role
from beaver_proxy.kernel.segment.breaks import sentence_starts
from beaver_proxy.kernel.segment.pages import Pages, positions

SHORT_SYSTEM = 400
"""A system message of up to this many tokens is all instructions."""
MOSTLY_RULES = 0.4
"""So is one with this share of its tokens in sentences that read as rules."""
_STRAY = 0.2
"""If more than this share of the examples read as rules, that is how the examples are worded."""
_NEARBY = 3
"""A sentence with rules this near on both sides belongs to them."""


def protected(document: Document, pages: Pages, roles: Ints, examples: Mask, intent: Intent) -> Mask:
    whole = (roles == Role.PINNED) | ((roles == Role.SYSTEM) & (document.counts <= SHORT_SYSTEM))
    searched = (roles != Role.DATA) & ~whole
    starts, ends = np.empty((2, 0), np.int32)
    if searched.any():
        sentences, texts = sentence_starts(
            document.data, document.offsets, document.starts, document.ends, searched
        )
        tokens = positions(document.offsets, sentences)
        rules = (intent.rule_scores(document.ids, tokens) > 0) & searched[texts]
        page_of = positions(pages.starts, sentences[:-1] + 1) - 1
        if len(np.unique(page_of[rules & examples[page_of]])) > max(_STRAY * examples.sum(), 3):
            rules &= ~examples[page_of]
        in_rules = np.bincount(texts, rules * np.diff(tokens), len(roles))
        whole |= (roles == Role.SYSTEM) & (in_rules >= MOSTLY_RULES * document.counts)
        found = np.flatnonzero(rules)
        starts, ends = sentences[found], np.minimum(sentences[found + 1], document.ends[texts[found]])
        joined = np.flatnonzero((np.diff(found) <= _NEARBY) & (np.diff(texts[found]) == 0))
        ends[joined] = starts[joined + 1]
    return covering(pages, np.append(starts, document.starts[whole]), np.append(ends, document.ends[whole]))


def covering(pages: Pages, starts: Ints, ends: Ints) -> Mask:
    """The pages that overlap any of these ranges of bytes."""
    size = len(pages.starts)
    opened = np.bincount(np.searchsorted(pages.starts, starts[starts < ends], "right") - 1, minlength=size)
    closed = np.bincount(np.searchsorted(pages.starts, ends[starts < ends]), minlength=size)
    return np.cumsum(opened - closed)[:-1] > 0


def mentioning(document: Document, pages: Pages, word: str, kept: Mask) -> list[int]:
    """The first page that mentions the word, unless one that is kept anyway does."""
    mentions = re.finditer(re.escape(word.encode()), document.data.data, re.IGNORECASE)
    found = np.searchsorted(pages.starts, [mention.start() for mention in mentions], "right") - 1
    return [] if kept[found].any() else [int(page) for page in found[:1]]
