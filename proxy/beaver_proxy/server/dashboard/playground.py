"""Shows what the proxy would keep of a text, and why. It calls no upstream and records nothing."""

from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

import msgspec

from beaver_proxy.policy import values
from beaver_proxy.prompt.cutter import Cutter
from beaver_proxy.prompt.model import lone_turn
from beaver_proxy.server.errors import Refusal
from beaver_proxy.settings import Settings

if TYPE_CHECKING:
    from beaver_proxy.kernel.engine import Kernel

CALLER = "\0playground"
"""Its place in the queue and in the kernel's cache, which is no tenant's."""


class Trial(msgspec.Struct):
    text: str
    question: str
    budget: str = ""


def play(body: bytes, settings: Settings, kernel: "Kernel") -> dict[str, object]:
    try:
        trial = msgspec.json.decode(body, type=Trial)
        if trial.budget.strip():
            settings = replace(settings, budget=values.budget(trial.budget))
    except ValueError as error:
        raise Refusal(400, "bad-trial", str(error)) from error
    cutter = Cutter(lone_turn(trial.question, trial.text), settings, kernel, CALLER)
    outcome = cutter.decide()
    if outcome.main is None:
        return {"decision": outcome.decision}
    cut, texts = outcome.main.cut, outcome.main.cut.document.texts
    runs = groupby(cut.explain(), key=lambda piece: piece.reason)
    return {
        "decision": outcome.decision,
        "tokens_before": cut.tokens_before,
        "tokens_after": cut.tokens_after,
        "coverage": cut.coverage(),
        "pieces": [("".join(texts[p.text][p.start : p.end] for p in run), reason) for reason, run in runs],
    }
