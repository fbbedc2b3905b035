"""The default scorer."""

import numpy as np

from beaver_proxy.kernel.arrays import Floats, compiled
from beaver_proxy.kernel.document import Document
from beaver_proxy.kernel.loops import Loops
from beaver_proxy.kernel.score import Ranking
from beaver_proxy.kernel.score.repeats import without_repeats
from beaver_proxy.kernel.score.terms import count_terms
from beaver_proxy.kernel.segment.pages import Pages
from beaver_proxy.kernel.table import Table


def rank(
    document: Document, pages: Pages, question: Document, earlier: Document, table: Table, loops: Loops
) -> Ranking:
    words = question.words[:96]
    stems, first, sequence = np.unique(words >> 31, return_index=True, return_inverse=True)
    pairs = np.zeros((len(stems), len(stems)), np.int32)
    pairs[sequence[:-1], sequence[1:]] = 2 * len(stems) + np.arange(len(words) - 1)
    counts = count_terms(document.words, pages.words, stems, words[first], pairs, 2 * len(stems) + len(words))
    cosines = loops.match(table.rows[document.ids], pages.tokens, np.unique(table.rows[question.ids])[:48])
    hits = np.hstack((np.minimum(counts, 1), np.maximum(cosines - 0.2, 0) / np.float32(0.8)))
    weights = np.log((len(hits) + 1) / (hits.sum(axis=0) + 0.5)).astype(np.float32)
    scores = (_spread(hits, np.array([0.85, 0.8, 0.5, 0.1], np.float32)[pages.partings]) + hits / 2) @ weights
    scores = without_repeats(
        document, pages, np.round(scores / max(scores.max(), 1e-6), 4).astype(np.float32)
    )
    return Ranking(scores, np.ones(len(scores), np.uint8), 0.3, bool(hits.any()))


@compiled
def _spread(hits: Floats, decays: Floats) -> Floats:
    near = hits.copy()
    for page in range(1, len(near)):
        for term in range(near.shape[1]):
            near[page, term] = max(near[page, term], near[page - 1, term] * decays[page])
    for page in range(len(near) - 2, -1, -1):
        for term in range(near.shape[1]):
            near[page, term] = max(near[page, term], near[page + 1, term] * decays[page + 1])
    return near
