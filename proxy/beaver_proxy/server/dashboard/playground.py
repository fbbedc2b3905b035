"""Shows what the proxy would keep of a text, and why. It calls no upstream and records nothing."""

from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from beaver_proxy.kernel.options import Job
from beaver_proxy.policy import values
from beaver_proxy.server.errors import Refusal
from beaver_proxy.settings import Settings, Share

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
    document = kernel.read([trial.text], CALLER)
    budget = settings.budget
    tokens = round(budget.fraction * document.tokens) if isinstance(budget, Share) else budget
    cut = kernel.cut(
        document, Job(trial.question, None if tokens == "auto" else tokens, scorer=settings.scorer)
    )
    return {
        "tokens_before": cut.tokens_before,
        "tokens_after": cut.tokens_after,
        "coverage": cut.coverage(),
        "pieces": [(trial.text[piece.start : piece.end], piece.reason) for piece in cut.explain()],
    }
