"""What a page owes to its surroundings: the heading above it, and the pages near it."""

import numpy as np

from beaver_proxy.kernel.arrays import Floats, Ints, compiled, helper
from beaver_proxy.kernel.segment import blocks as b
from beaver_proxy.kernel.segment.pages import Pages


def decays(pages: Pages, reach: float, partings: tuple[float, float, float, float]) -> Floats:
    """What is left of a score after the step into each page. `reach` tokens halve it."""
    steps = pages.tokens[1:] - np.append(0, pages.tokens[:-2])  # two pages long
    left = reach / (reach + 0.35 * steps)
    return np.asarray(left * np.array(partings)[pages.partings], np.float32)


@compiled
def inherit(hits: Floats, parents: Ints, kinds: Ints, share: float) -> Floats:
    """Give each page a share of its heading's terms. Returns how many pages held each term before."""
    held = np.zeros(hits.shape[1], np.float32)
    for page in range(len(hits)):
        parent = parents[page]
        heading = kinds[parent] if parent >= 0 else b.TEXT
        for term in range(len(held) if heading == b.TABLE else 0):  # every row has what its columns are named
            hits[page, term] = max(hits[page, term], hits[parent, term])
        for term in range(len(held)):
            held[term] += min(hits[page, term], np.float32(1))
        for term in range(len(held) if heading > b.TEXT else 0):
            hits[page, term] = max(hits[page, term], hits[parent, term] * np.float32(share))
    return held


@compiled
def spread(hits: Floats, forward: Floats, backward: Floats) -> Floats:
    """Each term's best hit nearby, decayed. Terms that stand near each other then add up."""
    near, carried = np.empty_like(hits), np.zeros(hits.shape[1], np.float32)
    for page in range(len(hits)):
        for term in range(len(carried)):
            near[page, term] = carried[term] = max(hits[page, term], _faded(carried[term], forward[page]))
    carried[:] = 0
    for page in range(len(hits) - 1, -1, -1):
        for term in range(len(carried)):
            near[page, term] = max(near[page, term], carried[term])
            carried[term] = _faded(max(carried[term], hits[page, term]), backward[page])
    return near


@helper
def _faded(value: np.float32, decay: np.float32) -> np.float32:
    """Stops short of subnormal numbers, on which processors are slow."""
    return max(value * decay, np.float32(1e-9))


@compiled
def weigh(hits: Floats, weights: Floats) -> Floats:
    """hits @ weights, summed in one order on every machine."""
    totals = np.zeros(len(hits), np.float32)
    for start in range(0, len(hits), 64):
        part, into = hits[start : start + 64], totals[start : start + 64]
        for term in range(len(weights)):
            for page in range(len(into)):
                into[page] += part[page, term] * weights[term]
    return totals


@compiled
def blur(scores: Floats, sizes: Ints, decays: Floats) -> Floats:
    """The mean score of the tokens around each page, the nearer weighing more."""
    totals, masses = np.empty(len(scores)), np.empty(len(scores))
    total = mass = 1e-9
    for page in range(len(scores)):
        total, mass = (
            total * decays[page] + scores[page] * sizes[page] + 1e-12,
            mass * decays[page] + sizes[page],
        )
        totals[page], masses[page] = total, mass
    blurred, total, mass = np.empty_like(scores), 0.0, 0.0
    for page in range(len(scores) - 1, -1, -1):
        blurred[page] = (totals[page] + total) / (masses[page] + mass + 1e-9)
        total = (total + scores[page] * sizes[page] + 1e-12) * decays[page]
        mass = (mass + sizes[page]) * decays[page]
    return blurred
