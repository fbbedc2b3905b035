"""Which sentences are rules for the assistant.

The model is linear in what each token brings: its identity, its vector, and the pair that it forms with the
token before. So it folds into a few weights a token and one a pair, and scoring reads no vectors.
"""

import numpy as np

from beaver_proxy.kernel import vocabulary
from beaver_proxy.kernel.arrays import Floats, Ids, Ints, compiled, inlined
from beaver_proxy.kernel.intent import corpus, linear
from beaver_proxy.kernel.table import Table

ANYWHERE, OPENING, CLOSING = range(3)
"""The views of a sentence: all its tokens, its first words, and its last words (where many languages command)."""

_PAIRS = 1 << 16
_EDGE = (0.5, 0.3, 0.15)  # the weights of the words in an opening, and backwards of those in a closing
_MEANING = 1.0  # the weight of a token's vector beside its identity
_COST = 1.0
_MARGIN = 0.0


def fit(table: Table) -> tuple[Floats, Floats]:
    """The weights of each token in each view, and those of the pairs, followed by the bias."""
    rules, others = corpus.rules()
    width = table.vectors.shape[1]
    view_size = vocabulary.SIZE + width
    weights = linear.fit(
        [_features(table, text) for text in rules],
        [_features(table, text) for text in others],
        _COST,
    )
    views, pairs = weights[: 3 * view_size].reshape(3, -1), weights[3 * view_size :]
    meanings = _project(table.vectors, table.scales, views[:, -width:].copy())
    pairs[-1] += _MARGIN
    return views[:, _identities(table.rows, np.arange(vocabulary.SIZE))] + meanings[:, table.rows], pairs


@compiled
def score(tokens: Ids, starts: Ints, rows: Ints, views: Floats, pairs: Floats) -> Floats:
    scores = np.empty(len(starts) - 1, np.float32)
    for sentence in range(len(scores)):
        start, end = starts[sentence], starts[sentence + 1]
        total, before = np.float32(0), 0
        for token in tokens[start:end]:
            total += views[ANYWHERE, token] + pairs[_pair(before, rows[token])]
            before = rows[token]
        edges = _edge(tokens, start, end, 1, rows, views[OPENING])
        edges += _edge(tokens, end - 1, start - 1, -1, rows, views[CLOSING])
        scores[sentence] = np.rint(1000 * (total / _damping(end - start) + edges + pairs[-1])) / 1000
    return scores


@inlined
def _edge(tokens: Ids, first: int, stop: int, step: int, rows: Ints, weights: Floats) -> float:
    total, words = 0.0, 0
    while first != stop and words < len(_EDGE):
        if rows[tokens[first]]:
            total += _EDGE[words] * weights[tokens[first]]
            words += 1
        first += step
    return total


@inlined
def _pair(before: int, row: int) -> int:
    return (before * 40_503 + row) * 2_654_435_761 >> 13 & _PAIRS - 1


@inlined
def _damping(length: int) -> float:
    return float(np.sqrt(length + 4))


@compiled
def _project(vectors: Floats, scales: Floats, directions: Floats) -> Floats:
    products = np.zeros((3, len(vectors)), np.float32)
    for row in range(len(vectors)):
        for column in range(vectors.shape[1]):
            for view in range(3):
                products[view, row] += vectors[row, column] * directions[view, column]
    return products * scales * np.float32(_MEANING)


def _identities(rows: Ints, tokens: Ints) -> Ints:
    """A word is known by its row, whatever its case. Punctuation has no row, and takes a slot from the far end."""
    return np.where(rows[tokens], rows[tokens], vocabulary.SIZE - 1 - tokens % 50_021)


def _features(table: Table, text: str) -> linear.Features:
    """What `score` multiplies the weights by."""
    tokens = np.array(vocabulary.encoding().encode_ordinary(text))
    rows = table.rows[tokens].astype(np.int64)
    words = tokens[rows > 0]
    even = np.full(len(tokens), 1 / _damping.py_func(len(tokens)))
    edge = np.array(_EDGE[: len(words)])
    parts = []
    for seen, shares in (tokens, even), (words[: len(edge)], edge), (words[::-1][: len(edge)], edge):
        parts.append(linear.Features(vocabulary.SIZE, _identities(table.rows, seen), shares))
        parts.append(linear.pooled(table, table.rows[seen], shares * _MEANING))
    parts.append(linear.Features(_PAIRS, _pair.py_func(np.append(0, rows[:-1]), rows), even))
    return linear.join(*parts, linear.dense(np.ones(1)))
