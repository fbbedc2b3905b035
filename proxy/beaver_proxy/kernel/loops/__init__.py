"""The two loops that touch embeddings, once for each device. All that surrounds them is shared.

Both take the table row of every token, and `bounds`, the token at which each page starts and then the total.
"""

from typing import Protocol

from beaver_proxy.kernel.arrays import Floats, Ints


class Loops(Protocol):
    def match(self, rows: Ints, bounds: Ints, asked: Ints) -> Floats:
        """[page, question token]: the best cosine of row `asked[j]` with a token of the page, or 0.

        Dot products are of integers and are scaled as (dot · scale of the token) · scale of `asked[j]`
        in float32, so every device gives the same bits.
        """

    def pool(self, rows: Ints, weights: Floats, bounds: Ints, query: Floats, gamma: float) -> Floats:
        """[page]: query · p / |p|, where p = gamma · weighted mean + (1 − gamma) · max of the unit vectors."""
