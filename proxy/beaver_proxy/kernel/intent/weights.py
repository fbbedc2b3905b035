"""The classifiers' weights: fitted when a table is first used, and kept in its folder."""

import hashlib
import logging
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np

from beaver_proxy.kernel.arrays import Floats, Ints
from beaver_proxy.kernel.intent import corpus, linear, network, rules, wording
from beaver_proxy.kernel.table import Table

_log = logging.getLogger(__name__)


class Weights(NamedTuple):
    whole: Floats
    whole_filters: Floats
    whole_votes: Floats
    ask: Floats
    rule_tokens: Floats
    rule_pairs: Floats


def load(table: Table) -> Weights:
    path = table.folder / f"intent-{_fingerprint()}.npz"
    try:
        with path.open("rb") as file:
            return Weights(**np.load(file))  # the archive's checksums are verified as it is read
    except Exception:  # missing or damaged: zipfile and NumPy raise many kinds, and each means "fit again"
        weights = _fit(table)
    try:
        _save(weights, path)
    except OSError as error:
        _log.warning(
            "Cannot keep the classifiers in %s, so each start fits them again: %s", path.parent, error
        )
    return weights


def _fit(table: Table) -> Weights:
    def read(examples: list[str]) -> list[tuple[str, Ints]]:
        sentences = (" ".join(wording.sentences(example)) for example in examples)
        return [(sentence, wording.rows(table, sentence)) for sentence in sentences]

    def fit_linear(*sides: list[tuple[str, Ints]]) -> Floats:
        yes, no = ([wording.features(table, *sentence) for sentence in side] for side in sides)
        return linear.fit(yes, no, cost=1.0)

    whole, part = map(read, corpus.whole())
    return Weights(
        fit_linear(whole, part),
        *network.fit(table, [rows for _, rows in whole], [rows for _, rows in part]),
        fit_linear(*map(read, corpus.asks())),
        *rules.fit(table),
    )


def _save(weights: Weights, path: Path) -> None:
    draft = path.with_name(f"draft-{uuid.uuid4().hex}.npz")
    try:
        np.savez(draft, **weights._asdict())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _fingerprint() -> str:
    """A hash of the method and the examples. The folder already stands for the table."""
    sources = sorted([*Path(__file__).parent.glob("*.py"), *corpus.FOLDER.glob("*.txt")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
