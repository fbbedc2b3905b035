"""The model-written, model-labelled examples to learn from: one kind a file, one example a line."""

import re
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from random import Random

FOLDER = Path(__file__).with_name("examples")
_CHOICES = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_LAYOUTS = ["{}", " {}", "- {}\n", " {}\n\n", "{}\n", " {}", "{}\r\n", "* **{}**\n", "    {}\n", " {}"]
_NUMBERINGS = ["{}. {{}}\n", "{}) {{}}\r\n"]

Sides = tuple[list[str], list[str]]


def whole() -> Sides:
    """Sentences that call for all of a text, and sentences that do not."""
    asides = examples("rules") + examples("chat", "documents")[::2]
    return _as_typed("whole", "jobs"), _as_typed("lookups") + examples("inputs") + asides


def asks() -> Sides:
    """Sentences addressed to the model, and sentences of documents."""
    asked = _as_typed("whole", "jobs") + _as_typed("lookups") + examples("rules")
    told = [text for text in examples("documents", "chat") if "?" not in text]
    return asked, told + [text[: 2 * len(text) // 3] for text in told[::2]] + list(_scraps(asked[::8] + told))


def rules() -> Sides:
    """Rules and standing orders, and all other sentences."""
    ruling, telling = examples("rules", "jobs"), examples("documents", "chat")
    others = telling * 2 + examples("lookups", "inputs", "whole")[::6] + list(_scraps(ruling + telling))
    return _laid_out(ruling * 2), _laid_out(others)


def examples(*kinds: str) -> list[str]:
    lines = (line for kind in kinds for line in (FOLDER / f"{kind}.txt").read_text("utf-8").splitlines())
    return [example for line in lines for example in _expand(line)]


def _expand(line: str) -> list[str]:
    """A line with choices, "{List|Find} all {names|dates}", gives examples that use each choice twice."""
    parts = [part.split("|") if index % 2 else [part] for index, part in enumerate(_CHOICES.split(line))]
    if len(parts) == 1:
        return [line]
    count, draw = (
        2 * max(map(len, parts)),
        Random(line).random,
    )  # the one method that is stable across Pythons
    columns = [sorted(islice(cycle(choices), count), key=lambda _: draw()) for choices in parts]
    return list(dict.fromkeys("".join(row).strip() for row in zip(*columns, strict=True)))


def _scraps(sentences: list[str]) -> Iterator[str]:
    """Second halves of sentences, single or run together: a subject alone asks for nothing."""
    halves = []
    for text in sentences:
        words = text.split(" ")
        if len(words) >= 6:
            halves.append(" ".join(words[len(words) // 2 :]).rstrip("?؟"))
    for index, half in enumerate(halves):
        yield half if index % 2 else f"{halves[index - 7].rstrip('.')} {half}"


def _laid_out(sentences: list[str]) -> list[str]:
    """Sentences as they stand in running text and in lists, where their tokens differ."""
    layouts = (layout for n in cycle(range(1, 30)) for layout in [*_LAYOUTS, _NUMBERINGS[n % 2].format(n)])
    return [layout.format(text) for text, layout in zip(sentences, layouts, strict=False)]


def _as_typed(*kinds: str) -> list[str]:
    """Every fifth example loses its capitals and its closing mark, as in a hurried message."""
    return [text if n % 5 else text.lower().strip("¿?.!؟。？। ") for n, text in enumerate(examples(*kinds))]
