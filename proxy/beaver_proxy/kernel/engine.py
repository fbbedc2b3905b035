"""The kernel's entry point: read, page, rank, choose, write."""

from collections.abc import Iterable, Sequence
from functools import partial
from threading import Lock

import numpy as np

from beaver_proxy.kernel import loops, protect, table
from beaver_proxy.kernel.arrays import Ints
from beaver_proxy.kernel.claims import claims
from beaver_proxy.kernel.cut import Cut, Held, Verdicts
from beaver_proxy.kernel.document import Document, Reader, count_tokens
from beaver_proxy.kernel.examples import Examples
from beaver_proxy.kernel.fit import BRIDGE_TOKENS, MOST_BRIDGES, Fitter, wide_gaps
from beaver_proxy.kernel.intent import Intent
from beaver_proxy.kernel.options import EncodingName, Job, Models, Scorer
from beaver_proxy.kernel.render import Rendering
from beaver_proxy.kernel.score import Ranking, fast, paper
from beaver_proxy.kernel.score.precise import Precise
from beaver_proxy.kernel.score.repeats import even_spread
from beaver_proxy.kernel.segment.pages import Pages, paginate
from beaver_proxy.kernel.words import Words

LARGEST_RECORD = 3000
"""In tokens, where no budget says what would fit."""
SPREAD_SHARE = 0.3
"""What an even spread keeps where no budget is given."""
WORTH_CUTTING = 0.9
"""A cut that keeps more than this share saves too little for its risk."""


class Kernel:
    """Safe to share between threads."""

    def __init__(self, models: Models = Models()) -> None:  # noqa: B008 (it is frozen)
        self.models = models
        self.table = table.load(models.table)
        self.intent = Intent(self.table)
        self._reader = Reader(self.table)
        self._loops = loops.select(self.table, models.device)
        self._precise: Precise | None = None
        self._loading = Lock()

    def warm(self, scorers: Iterable[Scorer] = ("fast",)) -> None:
        """Load every model and compiled loop, so that no request waits for one."""
        texts = [f"Never guess.\nQ: Is {n} even?\nA: {n % 2 == 0}\n" * 60 for n in range(2)]
        document = self.read(texts)
        self.intent.needs_whole("Is 1 even?")
        self.intent.is_ask("Is 1 even?")
        for scorer in scorers:
            self.cut(document, Job("Is 1 even?", 200, roles=(1, 1), scorer=scorer)).coverage()
        self.cut(document, Job("", 200, spread=True))

    def count(self, text: str, encoding: EncodingName = "o200k_base") -> int:
        return count_tokens(text, encoding)

    def read(self, texts: Sequence[str], scope: str = "", encoding: EncodingName = "o200k_base") -> Document:
        """Tokenise once. What is cached for one `scope` is never used for another."""
        return self._reader.read(texts, scope, encoding)

    def cut(self, document: Document, job: Job) -> Cut:
        question = self._reader.read_once(job.question)
        budget = job.budget
        if budget is None and job.spread:
            budget = min(int(document.tokens * SPREAD_SHARE), job.ceiling or document.tokens)
        if not document.tokens or (budget is not None and document.tokens <= budget):
            return _whole(document, question.words)
        limit = job.ceiling if budget is None else budget
        turns, roles = _per_text(job.turns, document, -1), _per_text(job.roles, document, 0)
        pages, ranking = self._rank(document, question, turns, limit, job)
        examples = Examples(document.data, pages)
        rules = protect.find_rules(document, pages, roles, examples.mask, self.intent)
        if rules.certain.all() and not job.strict and job.ceiling is None:
            return _whole(document, question.words, "instructions")
        if not ranking.found and not job.strict and job.ceiling is None:
            return _whole(document, question.words, "no-evidence")
        order, reasons, required = claims(document, pages, ranking, rules, examples, job)

        fitter = Fitter(document, pages, turns, self.table.edges, job)
        bridges = min(MOST_BRIDGES, (limit or document.tokens) // (8 * BRIDGE_TOKENS)) if job.bridges else 0
        room = 2 * document.tokens + 100 if limit is None else limit - bridges * BRIDGE_TOKENS
        if budget and not job.strict and job.ceiling is None:  # instructions must not crowd out the evidence
            room = max(room, int(np.diff(pages.tokens)[rules.certain].sum()) + budget // 2)
        kept, layout, rendering = fitter.fit(order, reasons, 0 if job.strict else required, room)
        if rendering.tokens >= document.tokens or not len(rendering.changed):
            return _whole(document, question.words)
        if limit is None and not job.strict and rendering.tokens > WORTH_CUTTING * document.tokens:
            mostly_rules = np.diff(pages.tokens)[rules.certain].sum() > rendering.tokens / 2
            return _whole(document, question.words, "instructions" if mostly_rules else "no-evidence")
        spare = (min(document.tokens, limit or document.tokens) - rendering.tokens) // BRIDGE_TOKENS
        return Cut(
            document,
            question.words,
            Verdicts(pages.starts, ranking.scores, kept),
            layout,
            rendering,
            overrun=limit is not None and rendering.tokens > limit,
            wide_gaps=wide_gaps(layout, min(bridges, spare)) if bridges and spare > 0 else (),
            rewrite=partial(fitter.write, layout),
        )

    def _rank(
        self, document: Document, question: Document, turns: Ints, limit: int | None, job: Job
    ) -> tuple[Pages, Ranking]:
        if job.scorer == "paper" and not job.spread:
            return paper.rank(document, question, self.table, self._loops)
        pages = paginate(document, turns, LARGEST_RECORD if limit is None else max(limit - 32, limit // 2))
        if job.spread:
            return pages, even_spread(document, pages)
        earlier = self._reader.read_once(job.earlier)
        ranking = fast.rank(document, pages, question, earlier, self.table, self._loops)
        if job.scorer == "precise":
            with self._loading:
                self._precise = self._precise or Precise(self.models)
            ranking = self._precise.refine(document, pages, job.question, ranking)
        return pages, ranking


def _per_text(values: Sequence[int], document: Document, default: int) -> Ints:
    return np.asarray(values, np.int32) if len(values) else np.full(len(document.texts), default, np.int32)


def _whole(document: Document, question: Words, held: Held = "") -> Cut:
    count = len(document.texts)
    layout = np.stack((np.arange(count), document.starts, document.ends, np.zeros(count)), axis=1).astype(
        np.int32
    )
    verdicts = Verdicts(
        np.array([0, len(document.data)], np.int32), np.ones(1, np.float32), np.zeros(1, np.uint8)
    )
    return Cut(document, question, verdicts, layout, Rendering(layout[:0, 0], "", document.tokens), held=held)
