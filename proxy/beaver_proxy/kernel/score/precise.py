"""`fast`, with a second opinion from a page encoder and a cross-encoder."""

import numpy as np

from beaver_proxy.kernel.arrays import Floats, Ints
from beaver_proxy.kernel.document import Document
from beaver_proxy.kernel.options import Models
from beaver_proxy.kernel.score import Ranking
from beaver_proxy.kernel.segment.pages import Pages
from beaver_proxy.kernel.vocabulary import SEPARATOR

_LONGEST_TEXT = 1200
"""In bytes. The models would not read more."""


class Precise:
    """Safe to share between threads."""

    def __init__(self, models: Models) -> None:
        from beaver_proxy.kernel.score.neural import Neural

        self._neural = Neural(models)

    def refine(self, document: Document, pages: Pages, question: str, ranking: Ranking) -> Ranking:
        question = question.encode(errors="replace").decode()[-_LONGEST_TEXT:]
        scores = ranking.scores.copy()
        shortlist = _best(scores, 512 if self._neural.on_gpu else 32)
        firsts, ends = np.maximum(shortlist - 1, 0), np.minimum(shortlist + 2, len(scores))
        cosines = self._neural.cosines(question, _texts(document, pages, firsts, ends))
        scores[shortlist] += 0.5 * np.maximum(cosines, 0)
        best = _best(scores, 48)
        logits = self._neural.logits(question, _texts(document, pages, best, best + 1))
        scores[best] += np.exp((logits - logits.max()) / 4)
        return ranking._replace(scores=np.round(scores / scores.max(), 3))


def _best(scores: Floats, count: int) -> Ints:
    return np.argsort(-scores, kind="stable")[:count].astype(np.int32)


def _texts(document: Document, pages: Pages, firsts: Ints, ends: Ints) -> list[str]:
    return [
        str(document.data[start:end][:_LONGEST_TEXT].data, "utf-8", "ignore").replace(SEPARATOR, "\n")
        for start, end in zip(pages.starts[firsts], pages.starts[ends], strict=True)
    ]
