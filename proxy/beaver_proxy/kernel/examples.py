"""Few-shot examples, and the labels of a classification task."""

import numpy as np

from beaver_proxy.kernel.arrays import Bytes, Floats, Ints, Mask, compiled
from beaver_proxy.kernel.segment import blocks as b
from beaver_proxy.kernel.segment.pages import Pages
from beaver_proxy.kernel.segment.turns import answer_of

_FEWEST, _ENOUGH = 6, 0.3


class Examples:
    """The pages that are examples. Exchanges of a chat count if they end in a few short answers."""

    def __init__(self, pages: Pages, answers: Ints) -> None:
        self.mask: Mask = pages.kinds == b.EXAMPLE
        candidates = np.count_nonzero(self.mask) + np.count_nonzero(pages.kinds == b.EXCHANGE)
        labelled = np.flatnonzero(answers)
        classifies = len(labelled) >= max(0.7 * candidates, _FEWEST)
        self._variety = len(np.unique(answers[labelled])) if classifies else 0
        self._labelled = labelled if 0 < 2 * self._variety <= len(labelled) else labelled[:0]
        self._answers = answers
        self.mask[self._labelled] = True

    def one_of_each_label(self, scores: Floats) -> Ints:
        ranked = self._labelled[np.argsort(-scores[self._labelled], kind="stable")]
        return ranked[np.unique(self._answers[ranked], return_index=True)[1]]

    def enough_of(self, ranked: Ints) -> Ints:
        """Labelled examples all resemble the new problem, yet the nearest few serve as well as all."""
        if self._variety < 2:
            return ranked
        labelled = np.isin(ranked, self._labelled)
        return ranked[~labelled | (np.cumsum(labelled) <= max(2 * _FEWEST, _ENOUGH * len(self._labelled)))]


@compiled
def answers_of(data: Bytes, starts: Ints, kinds: Ints) -> Ints:
    """For each example or exchange, a hash of the short answer that ends it. Otherwise 0."""
    answers = np.zeros(len(kinds), np.int64)
    for page in range(len(kinds)):
        if kinds[page] == b.EXAMPLE or kinds[page] == b.EXCHANGE:
            answers[page] = answer_of(data, starts[page], starts[page + 1])
    return answers
