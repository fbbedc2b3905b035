"""Few-shot examples, and the labels of a classification task."""

import numpy as np

from beaver_proxy.kernel.arrays import Bytes, Floats, Ints, Mask, compiled
from beaver_proxy.kernel.segment import blocks as b
from beaver_proxy.kernel.segment.pages import Pages
from beaver_proxy.kernel.segment.turns import answer_of

_FEWEST, _ENOUGH = 6, 0.3


class Examples:
    """The pages that are examples. Exchanges of a chat count if they end in a few short answers."""

    def __init__(self, data: Bytes, pages: Pages) -> None:
        self.mask: Mask = pages.kinds == b.EXAMPLE
        candidates = np.flatnonzero(self.mask | (pages.kinds == b.EXCHANGE))
        answers = _answers(data, pages.starts, candidates)
        labelled = answers[answers != 0]
        classifies = len(labelled) >= max(0.7 * len(answers), _FEWEST, 2 * len(np.unique(labelled)))
        self._pages, self._labels = (
            candidates[(answers != 0) & classifies],
            labelled[: len(labelled) * classifies],
        )
        self.mask[self._pages] = True

    def one_of_each_label(self, scores: Floats) -> Ints:
        order = np.argsort(-scores[self._pages], kind="stable")
        return self._pages[order[np.unique(self._labels[order], return_index=True)[1]]]

    def enough_of(self, ranked: Ints) -> Ints:
        """Labelled examples all resemble the new problem, yet the nearest few serve as well as all."""
        labelled = (
            np.isin(ranked, self._pages) if len(np.unique(self._labels)) > 1 else np.zeros(len(ranked), bool)
        )
        return ranked[~labelled | (np.cumsum(labelled) <= max(2 * _FEWEST, _ENOUGH * len(self._pages)))]


@compiled
def _answers(data: Bytes, starts: Ints, pages: Ints) -> Ints:
    answers = np.empty(len(pages), np.int64)
    for index, page in enumerate(pages):
        answers[index] = answer_of(data, starts[page], starts[page + 1])
    return answers
