"""Fuzz the stream reader: python -m benchmarks.fuzz_stream [--minutes 10] [--seed 0]

Each seed makes one stream, and checks it whole, broken off and as noise, in pieces of random sizes.
"""

import itertools
import time

import typer

from tests.support.streams import check


def main(minutes: float = 10, seed: int = 0) -> None:
    deadline = time.monotonic() + 60 * minutes
    for current in itertools.count(seed):
        if time.monotonic() > deadline:
            break
        try:
            check(current)
        except Exception as error:
            error.add_note(f"Repeat it with --seed {current}")
            raise
    print(f"{current - seed:,} seeds in {minutes:g} minutes, with no failure")


if __name__ == "__main__":
    typer.run(main)
