"""Finds what is asked at the two ends of a turn that also holds a document. Reads only those ends."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from beaver_proxy.prompt.sentences import (
    PARAGRAPH,
    Sentence,
    is_container,
    length,
    paragraphs,
    runs,
    sentences,
)

Run = Sequence[Sentence]

# Lengths in characters.
_HEAD, _TAIL = 4000, 6000
_SHORT_PARAGRAPH, _LINE, _LONG_PARAGRAPH, _LONGEST_ASK = 300, 600, 1500, 3000
_REMARKS = 2
"""How many blocks that ask nothing may stand between an ask and its end of the turn."""

_TEMPLATE = re.compile(r"\b(?:answer|respond)\w*\b.{0,80}\b(?:question|query|queries)", re.IGNORECASE)
_BOILERPLATE = re.compile(
    r"(?:please )?(?:(?:here|below)(?: is| are|'s)|you are|(?:the )?(?:context|following) .{0,30}\b(?:is|are)"
    r"|(?:read|use|consider) (?:only )?th(?:e|is|ese) (?:\w+ )?(?:following|below|above|context|carefully)"
    r"|(?:answer|reply|respond) (?:in|with|only|using|based|from|\w+ly)|be (?:brief|concise)"
    r"|if .{0,60}(?:n't|not) know|thanks?|hi|hello)\b",
    re.IGNORECASE,
)
_OPTION = re.compile(r"\(?[A-Ha-h1-9][.)](?: |$)|[-*•] ")
_ARROW = re.compile(r"\s(?:->|=>|→)$")


@dataclass(frozen=True, slots=True)
class Ask:
    start: int
    end: int
    """The document is `text[start:end]`. What stands before and after it is the ask."""
    opening: str = ""
    closing: str = ""
    """The question proper at each end, without labels and boilerplate."""
    preface: tuple[str, ...] = ()
    """The other instructions."""
    examples: bool = False
    """Whether the document is worked examples, and `closing` a new problem that is not about them."""


def find_ask(text: str, is_ask: Callable[[str], bool]) -> Ask:
    return _Finder(text, is_ask).find()


class _Finder:
    def __init__(self, text: str, is_ask: Callable[[str], bool]) -> None:
        self.text = text
        self.is_ask = is_ask
        self.head = sentences(text, 0, min(len(text), _HEAD))
        self.tail = sentences(text, max(len(text) - _TAIL, 0), len(text))
        self.labels = Counter(s.label for s in {*self.head, *self.tail} if s.label)

    def find(self) -> Ask:
        problem = self._new_problem()
        labelled = problem or self._labelled()
        end, closing = self._closing(labelled)
        start, opening = self._opening(end)
        first, last = _without_boilerplate(opening), _without_boilerplate(closing)
        if labelled:
            last = last or closing
        if last and (labelled or any(_TEMPLATE.search(s.text) for s in opening)):
            first = [s for s in first if s.is_question and not problem]
        preface = tuple(s.text for s in (*opening, *closing) if s not in first and s not in last)
        return Ask(start, end, self._words(first), self._words(last), preface, self._are_examples(labelled))

    def _recurs(self, sentence: Sentence) -> bool:
        """Whether its label is one of the document's own, as a speaker's or an example's is."""
        return self.labels[sentence.label] > 2

    def _words(self, run: Run) -> str:
        bare = (s.body if s.labels_question or self._recurs(s) else s.text for s in run)
        return " ".join(bare).strip()

    def _are_examples(self, problem: Run) -> bool:
        if not problem or problem[0].label in ("user", "human"):
            return False
        if problem[0].labels_question:  # a lone question may well be about a list of questions and answers
            return self._recurs(problem[0]) and sum(bool(s.body) for s in problem) > 1
        return True

    def _new_problem(self) -> Run:
        """What follows the last worked example, if the turn ends with the cue that they all fill in."""
        tail = self.tail
        if tail and _ARROW.search(tail[-1].text):
            return list(runs(tail, lambda _, after: after.gap > 0))[-1]
        if not (tail and tail[-1].is_cue and self._recurs(tail[-1])):
            return ()
        filled = [index for index, s in enumerate(tail[:-1]) if s.label == tail[-1].label]
        after = range(filled[-1] + 1, len(tail) - 1) if filled else range(0)
        starts = [index for index in after if tail[index].gap or self._recurs(tail[index])]
        if not starts:
            return ()
        return tail[max(starts, key=lambda i: (self._recurs(tail[i]), tail[i].gap == PARAGRAPH)) : -1]

    def _labelled(self) -> Run:
        """The last labelled question, unless the document itself answers or encloses it."""
        tail = self.tail
        first = next((i for i in reversed(range(len(tail))) if tail[i].labels_question), None)
        if first is None:
            return ()
        rest = tail[first:]
        stop = next((i for i, s in enumerate(rest) if i and (s.labels_answer or s.closes)), len(rest))
        if rest[-1].is_cue and rest[-1].labels_answer and not any(s.closes for s in rest):
            return rest[:stop]
        asks = rest[0].label.endswith(("question", "query")) or rest[0].text[0] == "<" or self._asks(rest[:2])
        whole = stop == len(rest) and len(paragraphs(rest)) <= 3 and length(rest) <= _LONG_PARAGRAPH
        return rest if whole and (asks or self._recurs(rest[0])) and any(s.body for s in rest) else ()

    def _closing(self, labelled: Run) -> tuple[int, Run]:
        """Where the closing ask starts, and the sentences in it that ask or instruct."""
        before = [s for s in self.tail if not labelled or s.start < labelled[0].start]
        fence = next((s for s in reversed(before) if s.closes), None)
        zone = [s for s in before if not fence or s.start > fence.start]
        enclosed = fence is not None and length(zone) <= _LONGEST_ASK and self._encloses(fence.closes)
        if labelled:
            lead = self._gather(list(_blocks(zone))[::-1], remarks=0)
            end, asked = min(s.start for s in (*lead, *labelled)), labelled
        else:
            asked = self._gather(list(_blocks(zone))[::-1], _REMARKS)
            if not asked and fence and enclosed and is_container(fence.closes):
                asked = zone
            end = _paragraph_of(asked[0], zone)[0].start if asked else _bare_end(self.text, zone)
        if fence and enclosed and asked:
            end = (
                fence.start
                if self._wraps(fence.closes) and fence.gap and " " not in fence.text
                else fence.end
            )
        return end, asked

    def _opening(self, end: int) -> tuple[int, Run]:
        """Where the opening ask ends, and the sentences in it that ask or instruct."""
        head = [s for s in self.head if s.end <= end]
        fence = next((s for s in head if s.opens), None)
        zone = [s for s in head if not fence or s.start < fence.start]
        asked = self._gather(list(_blocks(zone)), _REMARKS)
        if fence and self._encloses(fence.opens):
            alone = fence.text.endswith(">") and fence.text.count("<") == 1
            inside = self._wraps(fence.opens) and (alone or fence.text[0] != "<")
            return fence.end if inside and end < len(self.text) else fence.start, asked
        if asked:
            return _paragraph_of(asked[-1], zone)[-1].end, asked
        first = paragraphs(zone)[0] if zone else ()
        return (first[-1].end if _is_bare(first) and len(first) < len(zone) else 0), ()

    def _wraps(self, mark: str) -> bool:
        """Whether one pair of this tag or rule encloses the whole document."""
        opened = sum(s.opens == mark for s in self.head)
        closed = sum(s.closes == mark for s in self.tail)
        if not (opened and closed):
            return False
        return self.text.count(f"</{mark}>") == 1 if mark[0].isalpha() else self.text.count(mark) == 2

    def _encloses(self, mark: str) -> bool:
        return is_container(mark) or self._wraps(mark)

    def _gather(self, blocks: Sequence[Run], remarks: int) -> Run:
        """The sentences of the first row of blocks that ask something, going inwards from an end."""
        asked: list[Sentence] = []
        options: list[Sentence] = []
        for block in blocks:
            if sum(len(s.text) for s in (*asked, *options, *block)) > _LONGEST_ASK:
                break
            if self._asks(block):
                asked += (*options, *block)
                options = []
            elif _OPTION.match(block[0].text) and len(options) < 12:
                options += block
            elif (asked and _without_boilerplate(asked)) or not remarks:
                break
            else:
                remarks -= 1
                options = []
        return sorted(asked)

    def _asks(self, block: Run) -> bool:
        if any(map(self._recurs, block)) or length(block) > _LONG_PARAGRAPH:
            return False
        spoken = [s for s in block if s.labels_question or not s.text.startswith("#")]
        if any(
            s.is_question or _is_boilerplate(s) or (s.labels_question and s.text[0] == "<") for s in spoken
        ):
            return True
        return any(self.is_ask(s.text) for s in {*spoken[:1], *spoken[-1:]} if len(s.text) <= _LINE)


def _blocks(zone: Run) -> Iterator[Run]:
    """The largest units that are all ask or all document: short paragraphs, else lines, else sentences."""
    for paragraph in paragraphs(zone):
        modest = length(paragraph) <= _LONG_PARAGRAPH
        lines = list(runs(paragraph, _ends_wrapped_line if modest else lambda _, after: after.gap > 0))
        if length(paragraph) <= _SHORT_PARAGRAPH or (modest and len(lines) == 1):
            yield paragraph
            continue
        for line in lines:
            yield from [line] if length(line) <= _LINE else ([sentence] for sentence in line)


def _ends_wrapped_line(before: Sentence, after: Sentence) -> bool:
    return after.gap > 0 and not (after.text[0].islower() and before.text[-1] not in ".!?:")


def _paragraph_of(sentence: Sentence, zone: Run) -> Run:
    """The prose paragraph that holds `sentence`, or only the sentence if that is long or laid out in rows."""
    paragraph = next(run for run in paragraphs(zone) if sentence in run)
    prose = length(paragraph) <= _LONG_PARAGRAPH and sum(s.gap > 0 for s in paragraph) <= 6
    return paragraph if prose else [sentence]


def _is_bare(paragraph: Run) -> bool:
    """Whether a paragraph is one short line of words: perhaps an ask that was not recognised."""
    if not 0 < length(paragraph) <= _SHORT_PARAGRAPH or any(s.gap for s in paragraph[1:]):
        return False
    return paragraph[0].gap == PARAGRAPH and paragraph[0].text[0].isalpha()


def _bare_end(text: str, zone: Run) -> int:
    last = paragraphs(zone)[-1] if zone else ()
    return last[0].start if _is_bare(last) else len(text)


def _is_boilerplate(sentence: Sentence) -> bool:
    if sentence.is_question or (sentence.labels_question and sentence.body):
        return False
    return bool(_BOILERPLATE.match(sentence.text) or _TEMPLATE.search(sentence.text[:_LINE]))


def _without_boilerplate(run: Run) -> Run:
    return [s for s in run if s.body and not _is_boilerplate(s)] or [
        s for s in run if s.is_cue and not (s.labels_question or s.labels_answer or _is_boilerplate(s))
    ]
