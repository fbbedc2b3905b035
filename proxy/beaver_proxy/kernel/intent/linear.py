"""A linear classifier over sparse features, fitted without BLAS so that every machine finds the same weights."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beaver_proxy.kernel.arrays import Floats, Ints, Vectors, compiled
from beaver_proxy.kernel.table import Table

_EPOCHS = 15
_STRIDE = 1_000_003  # a prime: stepping by it visits every example, in a mixed order


class Features(NamedTuple):
    """A sparse vector. A slot that occurs twice holds the sum of its values."""

    size: int
    slots: NDArray[np.integer[Any]]
    values: NDArray[np.floating[Any]]


def dense(values: NDArray[np.floating[Any]]) -> Features:
    return Features(len(values), np.arange(len(values)), values)


def pooled(table: Table, rows: Ints, shares: NDArray[np.float64]) -> Features:
    """The weighted sum of these rows of the table."""
    return dense(_pool(table.vectors, table.scales, rows, shares))


def join(*parts: Features) -> Features:
    """One vector after another."""
    offsets = [0, *accumulate(part.size for part in parts)]
    slots = np.concatenate(
        [part.slots + at for part, at in zip(parts, offsets, strict=False)], dtype=np.int32
    )
    return Features(offsets[-1], slots, np.concatenate([part.values for part in parts], dtype=np.float32))


def score(weights: Floats, features: Features) -> float:
    return round(float((weights[features.slots] * features.values).sum(dtype=np.float64)), 3)


def fit(yes: Sequence[Features], no: Sequence[Features], cost: float) -> Floats:
    """Weights under which `yes` score about 1 or more and `no` about -1 or less. A higher cost fits closer."""
    examples = [*yes, *no]
    return _descend(
        np.concatenate([example.slots for example in examples]),
        np.concatenate([example.values for example in examples]),
        np.cumsum([0, *(len(example.slots) for example in examples)]),
        len(yes),
        examples[0].size,
        cost,
    )


@compiled
def _descend(
    slots: Ints, values: Floats, starts: NDArray[np.int64], positives: int, size: int, cost: float
) -> Floats:
    """Dual coordinate descent on the squared hinge loss (Hsieh et al., ICML 2008)."""
    count, slack = len(starts) - 1, 0.5 / cost
    weights, duals, curvatures = np.zeros(size), np.zeros(count), np.full(count, slack)
    for i in range(count):
        for k in range(starts[i], starts[i + 1]):
            weights[slots[k]] += values[k]
        for k in range(starts[i], starts[i + 1]):
            curvatures[i] += weights[slots[k]] ** 2
            weights[slots[k]] = 0
    for step in range(_EPOCHS * count):
        i = (step + step // count) * _STRIDE % count
        sign, score = 1.0 if i < positives else -1.0, 0.0
        for k in range(starts[i], starts[i + 1]):
            score += weights[slots[k]] * values[k]
        change = max(-duals[i], (1 - sign * score - slack * duals[i]) / curvatures[i])
        if change:
            duals[i] += change
            for k in range(starts[i], starts[i + 1]):
                weights[slots[k]] += sign * change * values[k]
    return weights.astype(np.float32)


@compiled
def _pool(vectors: Vectors, scales: Floats, rows: Ints, shares: NDArray[np.float64]) -> Floats:
    total = np.zeros(vectors.shape[1], np.float32)
    for index, row in enumerate(rows):
        share = np.float32(shares[index] * scales[row])
        for column in range(len(total)):
            total[column] += share * vectors[row, column]
    return total
