"""The hot loops on the CPU. Neither holds anything of size tokens × dimensions."""

import numpy as np

from beaver_proxy.kernel.arrays import Floats, Ints, Vectors, compiled
from beaver_proxy.kernel.table import Table


class CpuLoops:
    def __init__(self, table: Table) -> None:
        self._vectors, self._scales = table.vectors, table.scales

    def match(self, rows: Ints, bounds: Ints, asked: Ints) -> Floats:
        return _match(self._vectors, self._scales, rows, bounds, asked)

    def pool(self, rows: Ints, weights: Floats, bounds: Ints, query: Floats, gamma: float) -> Floats:
        return _pool(self._vectors, self._scales, rows, weights, bounds, query, gamma)


@compiled
def _match(vectors: Vectors, scales: Floats, rows: Ints, bounds: Ints, asked: Ints) -> Floats:
    """Cosines are taken once for each distinct row, in the table's order, which reads it front to back."""
    slots, distinct = np.zeros(len(scales), np.int32), 0
    for token in range(len(rows)):
        slots[rows[token]] = 1
    present = np.flatnonzero(slots)
    width = (len(asked) + 7) // 8 * 8
    cosines = np.zeros((len(present), width), np.float32)
    questions = vectors[asked].astype(np.int16)
    for row in present:
        for column in range(len(asked)):
            dot = np.int32(0)
            for axis in range(vectors.shape[1]):
                dot = np.int32(dot + np.int32(vectors[row, axis]) * np.int32(questions[column, axis]))
            cosines[distinct, column] = np.float32(dot) * scales[row] * scales[asked[column]]
        slots[row], distinct = distinct, distinct + 1
    best = np.zeros((len(bounds) - 1, width), np.float32)
    for page in range(len(best)):
        for token in range(bounds[page], bounds[page + 1]):
            slot = slots[rows[token]]
            for column in range(width):
                best[page, column] = max(best[page, column], cosines[slot, column])
    return np.ascontiguousarray(best[:, : len(asked)])


@compiled
def _pool(
    vectors: Vectors, scales: Floats, rows: Ints, weights: Floats, bounds: Ints, query: Floats, gamma: float
) -> Floats:
    scores = np.zeros(len(bounds) - 1, np.float32)
    total, peak = np.empty(len(query), np.float32), np.empty(len(query), np.float32)
    for page in range(len(scores)):
        total[:], peak[:], mass = 0, -1, 0.0
        for token in range(bounds[page], bounds[page + 1]):
            row, weight = rows[token], weights[token]
            scale = scales[row]
            for axis in range(len(query)):
                value = np.float32(vectors[row, axis]) * scale
                total[axis] += weight * value
                peak[axis] = max(peak[axis], value)
            mass += weight
        dot = square = 0.0
        for axis in range(len(query) if mass > 0 else 0):
            mixed = gamma * total[axis] / mass + (1 - gamma) * peak[axis]
            dot, square = dot + mixed * query[axis], square + mixed * mixed
        scores[page] = dot / np.sqrt(square) if square > 0 else 0
    return scores
