"""Questions with labelled evidence, read from JSON Lines: one document and its questions a line."""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class BadSet(ValueError):
    """A file that cannot be evaluated. The message names the place and the cause."""


class Message(msgspec.Struct, frozen=True):
    role: Literal["system", "developer", "user", "assistant"]
    content: str


class _Question(msgspec.Struct):
    question: _Text
    evidence: Annotated[list[_Text], msgspec.Meta(min_length=1)]
    answers: list[str] = []


class _Line(msgspec.Struct):
    questions: list[_Question]
    context: str | None = None
    messages: list[Message] | None = None


@dataclass(frozen=True, slots=True)
class Case:
    """One question, about a document or a chat."""

    context: str | Sequence[Message]
    question: str
    evidence: Sequence[str]
    answers: Sequence[str] = ()

    @property
    def texts(self) -> list[str]:
        return [self.context] if isinstance(self.context, str) else [m.content for m in self.context]


def share_found(wanted: Sequence[str], texts: Iterable[str]) -> float:
    """The share of the wanted strings that the texts hold, however either is spaced."""
    haystack = _squeezed(*texts)
    return sum(_squeezed(string) in haystack for string in wanted) / len(wanted)


def read_sets(paths: Sequence[Path], most: int | None = None) -> dict[str, list[Case]]:
    """Each file is a set, named after it. `most` takes that many questions, evenly spaced, from each."""
    names = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    return {
        name if names.count(name) == 1 else str(path): sample(_read(path), most)
        for name, path in zip(names, paths, strict=True)
    }


def sample(cases: list[Case], most: int | None) -> list[Case]:
    count = min(most or len(cases), len(cases))
    return [cases[(2 * index + 1) * len(cases) // (2 * count)] for index in range(count)]


def _read(path: Path) -> list[Case]:
    cases: list[Case] = []
    for number, line in enumerate(_lines(path), 1):
        try:
            cases += _parse(line) if line.strip() else ()
        except (msgspec.ValidationError, BadSet) as error:
            raise BadSet(f"{path}, line {number}: {error}.") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadSet(
                f"{path}, line {number}: {error}. Each line must be one whole JSON object."
            ) from None
    if not cases:
        raise BadSet(f"{path} holds no questions.")
    return cases


def _lines(path: Path) -> Iterator[str]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise BadSet(f"{path} is not UTF-8 text. Save it as UTF-8, or name it *.gz if it is gzip.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadSet(f"{path} is not a whole gzip file: {error}.") from None
    except OSError as error:
        raise BadSet(f"{path} cannot be read: {error.strerror}.") from None


def _parse(text: str) -> list[Case]:
    line = msgspec.json.decode(text, type=_Line)
    context = line.context or line.messages
    if not context or (line.context and line.messages):
        raise BadSet("a document needs either `context` or `messages`")
    cases = [Case(context, asked.question, asked.evidence, asked.answers) for asked in line.questions]
    haystack = _squeezed(*cases[0].texts) if cases else ""
    for number, case in enumerate(cases, 1):
        for evidence in case.evidence:
            if _squeezed(evidence) not in haystack:
                raise BadSet(f"the evidence {evidence[:60]!r} of question {number} is not in the document")
    return cases


def _squeezed(*texts: str) -> str:
    return " ".join(word for text in texts for word in text.split())
