"""What a text wants of the model, judged by linear classifiers on the token table."""

from beaver_proxy.kernel.arrays import Floats, Ids, Ints
from beaver_proxy.kernel.intent import linear, rules, weights, wording
from beaver_proxy.kernel.table import Table

_LIKELY, _SURE = -0.1, 0.4


class Intent:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._weights = weights.load(table)

    def needs_whole(self, ask: str, sure: bool = False) -> bool:
        """Whether the task needs all of the text. When in doubt it does, unless `sure` is set."""
        return self._best(self._weights.whole, ask) > (_SURE if sure else _LIKELY)

    def is_ask(self, text: str) -> bool:
        """Whether a paragraph is addressed to the model, rather than part of a document."""
        return self._askness(text) > 0

    def rule_scores(self, tokens: Ids, starts: Ints) -> Floats:
        """A score for each sentence `tokens[starts[i]:starts[i + 1]]`: above 0 for a rule or standing order."""
        return rules.score(
            tokens, starts, self._table.rows, self._weights.rule_views, self._weights.rule_pairs
        )

    def _askness(self, text):
        scores = self._scores(self._weights.ask, text)
        return max(scores) - 0.1 * (len(scores) - 1)

    def _best(self, model, text):
        return max(self._scores(model, text))

    def _scores(self, model: Floats, text: str) -> list[float]:
        return [linear.score(model, wording.features(self._table, s)) for s in wording.sentences(text)] or [-9.0]
