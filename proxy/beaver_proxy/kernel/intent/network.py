"""A second opinion on a sentence: filters slide over its pairs of token vectors, and each one's peak votes.

A sum of words is diluted by a long sentence, and a peak is not. Like `linear`, this uses no BLAS.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beaver_proxy.kernel.arrays import Floats, Ints, Mask, Vectors, compiled
from beaver_proxy.kernel.table import Table

_FILTERS = 64
_EPOCHS = 6
_RATE, _VOTE_RATE = 0.3, 0.006
_PRESENT = 0.8  # the share of the filters that take part in a step of training
_BIAS, _START = 0.3, 0.55  # the sizes of these inputs


def fit(table: Table, yes: Sequence[Ints], no: Sequence[Ints]) -> tuple[Floats, Floats]:
    """Filters and their votes, under which the rows of `yes` score 1 or above and `no` -1 or below."""
    examples, random = [*yes, *no], np.random.RandomState(0)
    filters = random.uniform(-0.2, 0.2, (2 * table.vectors.shape[1] + 2, _FILTERS)).astype(np.float32)
    votes = np.resize([1.0, -1.0], _FILTERS) * np.sqrt(2 / _FILTERS)
    order = np.concatenate([random.permutation(len(examples)) for _ in range(_EPOCHS)])
    present = random.random_sample((1000, _FILTERS)) < _PRESENT
    rows, starts = np.concatenate(examples), np.cumsum([0, *map(len, examples)])
    _descend(table.vectors, table.scales, rows, starts, order, len(yes), present, filters, votes)
    return filters, votes


def score(table: Table, filters: Floats, votes: Floats, rows: Ints) -> float:
    peaks, _ = _peaks(filters, _windows(table.vectors, table.scales, rows))
    return float((peaks * votes).sum())


@compiled
def _descend(
    vectors: Vectors,
    scales: Floats,
    rows: Ints,
    starts: NDArray[np.int64],
    order: NDArray[np.int64],
    positives: int,
    present: Mask,
    filters: Floats,
    votes: Floats,
) -> None:
    """Stochastic gradient descent on the squared hinge loss, with dropout and a rate that falls to zero."""
    for step, i in enumerate(order):
        windows = _windows(vectors, scales, rows[starts[i] : starts[i + 1]])
        peaks, places = _peaks(filters, windows)
        sign, total = 1.0 if i < positives else -1.0, 0.0
        for unit in range(_FILTERS):
            peaks[unit] *= present[step % len(present), unit]
            total += peaks[unit] * votes[unit] / _PRESENT
        push = sign * min(max(1 - sign * total, 0.0), 2.0) * (1 - step / len(order))
        for unit in range(_FILTERS):
            if push and peaks[unit]:
                change = np.float32(_RATE * push * votes[unit])
                votes[unit] += _VOTE_RATE * push * peaks[unit]
                for column in range(len(filters)):
                    filters[column, unit] += change * windows[places[unit], column]


@compiled
def _windows(vectors: Vectors, scales: Floats, rows: Ints) -> Floats:
    """For each token: its vector, that of the token before, whether it is the first, and a constant."""
    width = vectors.shape[1]
    windows = np.zeros((len(rows), 2 * width + 2), np.float32)
    for at in range(len(rows)):
        for column in range(width):
            windows[at, column] = vectors[rows[at], column] * scales[rows[at]]
            windows[at, width + column] = windows[at - 1, column] if at else 0
        windows[at, -2], windows[at, -1] = _START * (at == 0), _BIAS
    return windows


@compiled
def _peaks(filters: Floats, windows: Floats) -> tuple[Floats, Ints]:
    """Each filter's strongest response, or zero if none is positive, and the window that gave it."""
    peaks, places = np.zeros(_FILTERS, np.float32), np.zeros(_FILTERS, np.int64)
    for at in range(len(windows)):
        responses = np.zeros(_FILTERS, np.float32)
        for column in range(len(filters)):
            value = windows[at, column]
            for unit in range(_FILTERS):
                responses[unit] += value * filters[column, unit]
        for unit in range(_FILTERS):
            if responses[unit] > peaks[unit]:
                peaks[unit], places[unit] = responses[unit], at
    return peaks, places
