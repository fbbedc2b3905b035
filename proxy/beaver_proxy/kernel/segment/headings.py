"""Sections: banners, Markdown headings, numbered sources, emails, titles and clauses, outermost first."""

import numpy as np

from beaver_proxy.kernel.arrays import Bytes, Ints, Mask, compiled, find_byte, helper
from beaver_proxy.kernel.segment import blocks as b
from beaver_proxy.kernel.segment.code import is_definition
from beaver_proxy.kernel.segment.lines import (
    BEFORE,
    BEGIN,
    BLANK,
    EDGE,
    FIRST,
    LAST,
    LINE,
    NEXT,
    indent,
    width,
)
from beaver_proxy.kernel.segment.mails import header_end
from beaver_proxy.kernel.segment.rows import is_cue

_BANNER, _MARKDOWN, _SOURCE, _CHIEF_TITLE, _TITLE, _CLAUSE, _NONE = 0, 1, 7, 8, 9, 10, 17
_LONGEST = 100
_HASH, _BRACKET, _BRACKET_END = b"#[]"
_RULES, _STOPS = b.byte_set(b"=-*~"), b.byte_set(b".,;!?{}>\"'`")
_DIVISIONS = b.keywords("section article clause chapter artikel")
_EXAMPLE, _PAGE, _COMMIT, _DIFF = b.keywords("example page commit diff")
_INSERTS = b.keywords("page figure fig image table photo cid")
_LONGEST_CITATION = 24


@compiled
def find_sections(data: Bytes, lines: Ints, fenced: Mask) -> Ints:
    found = b.no_blocks()
    stack, depth = np.empty((_NONE, 4), np.int64), 0  # level, start, end of head, kind
    for line in range(len(lines)):
        level, head = (_NONE, 0) if line + 1 == len(lines) or fenced[line] else _heading(data, lines, line)
        closes = level
        if lines[line, BEFORE] == EDGE:
            closes = _BANNER
        elif (
            level == _NONE
            and not fenced[line]
            and not indent(lines, line)
            and is_definition(data, lines, line)
        ):
            closes = _MARKDOWN  # what looked like headings were comments
        while depth and stack[depth - 1, 0] >= closes:
            depth -= 1
            end = int(lines[line - 1, NEXT])
            found.append((stack[depth, 1], stack[depth, 2], end, end, stack[depth, 3]))
        if level < _NONE:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = level, lines[line, BEGIN], head
            stack[depth, 3] = _kind(data, lines, line)
            depth += 1
    return b.as_array(found)


@helper
def _heading(data: Bytes, lines: Ints, line: int) -> tuple[int, int]:
    """The level of the heading on this line, and where it ends."""
    first, last, following = int(lines[line, FIRST]), int(lines[line, LAST]), int(lines[line, NEXT])
    if lines[line + 1, BEFORE] == EDGE:
        return _NONE, 0
    apart, below = lines[line, BEFORE] != LINE, width(lines, line + 1)
    short, next_byte = last - first <= _LONGEST, data[lines[line + 1, FIRST]]
    if short and _is_rule(data, last - 3, first) and _is_rule_within(data, first, last):
        return _BANNER, following
    if data[first] == _HASH and not indent(lines, line):
        marks = 1
        while first + marks < last and data[first + marks] == _HASH:
            marks += 1
        comment = marks == 1 and (not apart or (lines[line + 1, BEFORE] == LINE and next_byte == _HASH))
        if marks <= 6 and first + marks < last and data[first + marks] == b.SPACE and short and not comment:
            return _MARKDOWN + marks - 1, following
    word = b.first_word(data, first + (data[first] == _BRACKET), last)
    if data[first] == _BRACKET and short and b.among(word, _INSERTS):
        return (_NONE - 1, following) if word == _PAGE else (_NONE, 0)  # it ends no section
    if not indent(lines, line) and _opens_change(data, word, first, last):
        return _BANNER if word == _COMMIT else _MARKDOWN, following
    mail = header_end(data, lines, line)
    if mail:
        return _SOURCE, mail
    cited = _citation_end(data, first, last) if apart and data[first] == _BRACKET else 0
    if cited:
        return _SOURCE, following if short else cited
    parts, number_end = _clause_number(data, first, last)
    if parts and (apart or parts > 1 or not short or below > _LONGEST):
        return min(_CLAUSE + parts - 1, _NONE - 1), following if short else _caption_end(
            data, number_end, last
        )
    if (
        not short
        or _STOPS[data[last - 1]]
        or _ends_cjk_sentence(data, first, last)
        or indent(lines, line) > 60
    ):
        return _NONE, 0
    if b.is_digit(data[last - 1]) and (word == _PAGE or is_cue(data, lines, line)):
        return _NONE, 0
    if b.is_letter(data[first]) and _is_underline(data, lines, line + 1):
        return _CHIEF_TITLE if next_byte == ord("=") else _TITLE, int(lines[line + 1, NEXT])
    opens = (
        b.is_upper(data[first])
        or data[first] >= 128
        or b.is_digit(data[first])
        or data[first] in (_BRACKET, ord("*"))
    )
    stands_alone = lines[line + 1, BEFORE] != LINE and last - first <= 60 and below > last - first
    over_text = below > 130 or (below > 2 * (last - first) and not b.is_lower(next_byte))
    if apart and _heads_changes(data, lines, line):
        return _CHIEF_TITLE, following
    over_title = (
        lines[line + 1, BEFORE] == BLANK
        and max(last - first, below) <= 40
        and _is_bare(data, lines, line + 1)
    )
    if not (apart and opens and (stands_alone or over_text or over_title)):
        return _NONE, 0
    return _CHIEF_TITLE if over_title else _TITLE, following


@helper
def _is_bare(data: Bytes, lines: Ints, line: int) -> bool:
    """Whether a short line could be a title: it has no stop, and stands apart above a longer one."""
    last = data[lines[line, LAST] - 1]
    above = lines[line + 1, BEFORE] == BLANK and width(lines, line + 1) > width(lines, line)
    return above and not _STOPS[last] and last != b.COLON and not b.is_lower(data[lines[line, FIRST]])


@helper
def _opens_change(data: Bytes, word: int, first: int, last: int) -> bool:
    """Whether git wrote the line above a commit, or above a file's diff."""
    if word == _COMMIT:
        return last - first >= 47 and find_byte(data, first + 7, first + 47, b.SPACE) == first + 47
    return bool(word == _DIFF and last - first > 10 and data[first + 5] == data[first + 6] == ord("-"))


@helper
def _heads_changes(data: Bytes, lines: Ints, line: int) -> bool:
    """Whether the line stands above indented bullets, as a version does in a changelog."""
    below = lines[line + 1, FIRST]
    bullet = width(lines, line + 1) > 2 and data[below] in (ord("*"), _BRACKET) and data[below + 1] == b.SPACE
    return (
        bullet
        and lines[line + 1, BEFORE] == BLANK
        and not indent(lines, line)
        and indent(lines, line + 1) > 0
    )


@helper
def _is_rule(data: Bytes, at: int, floor: int) -> bool:
    return at >= floor and bool(_RULES[data[at]]) and data[at] == data[at + 1] == data[at + 2]


@helper
def _is_rule_within(data: Bytes, first: int, last: int) -> bool:
    """Whether a line that ends in a rule has a name, and a rule before that: `=== main.py ===`."""
    ruled = False
    for at in range(first, last - 3):
        if b.is_letter(data[at]):
            return ruled
        ruled |= _is_rule(data, at, first)
    return False


@helper
def _is_underline(data: Bytes, lines: Ints, line: int) -> bool:
    first, last = lines[line, FIRST], lines[line, LAST]
    ruled = lines[line, BEFORE] == LINE and _is_rule(data, last - 3, first)
    return ruled and data[first] == data[(first + last) // 2] == data[last - 1]


@helper
def _ends_cjk_sentence(data: Bytes, first: int, last: int) -> bool:
    return last - first >= 3 and data[last - 3] == 0xE3 and data[last - 2] == 0x80 and data[last - 1] == 0x82


@helper
def _clause_number(data: Bytes, at: int, last: int) -> tuple[int, int]:
    """How many parts the number has in `7. Term`, `7.2 Renewal` or `Section 7`, and where it ends."""
    named = b.is_upper(data[at]) and b.among(b.first_word(data, at, last), _DIVISIONS)
    if named:
        while at < last and b.is_letter(data[at]):
            at += 1
        at = b.skip_blanks(data, at, last)
    parts = 0
    while at < last and b.is_digit(data[at]):
        begin = at
        while at < last and b.is_digit(data[at]):
            at += 1
        if at - begin > 3:
            return 0, 0
        parts += 1
        if at < last and data[at] == b.DOT:
            at += 1
    title = b.skip_blanks(data, at, last)
    numbered = parts > 1 or (parts == 1 and (named or data[at - 1] == b.DOT))
    titled = (named and title == last) or (
        at < title < last and (b.is_upper(data[title]) or data[title] in (34, 226))
    )
    return (parts, at) if numbered and titled else (0, 0)


@helper
def _citation_end(data: Bytes, first: int, last: int) -> int:
    """The end of a source's number, as in `[3] The text` or `[[citation:3]] The text`, or 0."""
    number = first + 1
    while number < min(last - 1, first + _LONGEST_CITATION) and not b.is_digit(data[number]):
        number += 1
    at = number
    while at < last - 1 and b.is_digit(data[at]):
        at += 1
    if at == number or data[at] != _BRACKET_END:
        return 0
    return at + 1 + (at + 1 < last and data[at + 1] == _BRACKET_END)


@helper
def _caption_end(data: Bytes, number_end: int, last: int) -> int:
    """The end of the caption in `7.2 Renewal. The term…`, or of the number where there is none."""
    for at in range(number_end, min(last - 1, number_end + _LONGEST)):
        if data[at] in (b.DOT, b.COLON) and b.is_blank(data[at + 1]):
            return at + 1
    return number_end


@helper
def _kind(data: Bytes, lines: Ints, line: int) -> int:
    if header_end(data, lines, line):
        return b.ELEMENT
    at, last = lines[line, FIRST], lines[line, LAST]
    while at < last and not b.is_letter(data[at]):
        at += 1
    is_example = b.first_word(data, at, last) == _EXAMPLE and at + 7 < last and data[at + 7] == b.SPACE
    return b.EXAMPLE if is_example else b.SECTION
