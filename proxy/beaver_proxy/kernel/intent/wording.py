"""The sentences of a short text, each as features: what its words mean, and how they are spelt."""

import re

import numpy as np
from numpy.typing import NDArray

from beaver_proxy.kernel import letters, vocabulary
from beaver_proxy.kernel.arrays import Floats, Ids, Ints, compiled
from beaver_proxy.kernel.intent import linear
from beaver_proxy.kernel.table import Table

_GRAMS = 1 << 18
_EDGE = 10  # characters at each end of a sentence that also count as its opening or its close
_MOST_CHARACTERS = 400
_MOST_SENTENCES = 12
_FADING = np.cumprod(np.full(4 * _MOST_CHARACTERS + 1, 0.6))
_QUOTED = re.compile(r"""(?<=\W)(?:"[^"\n]*"|`[^`\n]*`|'[^'\n]*'(?!\w))|(?<=.)[“«「][^“«「”»」\n]*[”»」]""")
_WRAP = re.compile(r"(?<=[^\n]{50}[\w,])\r?\n *(?=[a-z])")
_SENTENCE_END = re.compile(r"(?<=[.?!؟।])\s|(?<=[。？！])|\n")
_NAME = re.compile(r"\w [A-ZА-Я]")
_DIGIT = re.compile(r"\d")


def sentences(text: str) -> list[str]:
    """Without quotations, whose words ask for nothing. Of a long text only the ends, where a request stands."""
    half, reach = _MOST_SENTENCES // 2, _MOST_SENTENCES * _MOST_CHARACTERS // 2
    if len(text) > 2 * reach:
        text = f"{text[:reach]}\n{text[-reach:]}"
    pieces = _SENTENCE_END.split(_QUOTED.sub('""', _WRAP.sub(" ", text.strip())))
    found = [piece.strip() for piece in pieces if any(map(str.isalpha, piece))]
    return found if len(found) <= _MOST_SENTENCES else found[:half] + found[-half:]


def features(table: Table, sentence: str) -> linear.Features:
    text = f" {sentence.lower()[:_MOST_CHARACTERS]}"
    rows = table.rows[vocabulary.encoding().encode_ordinary(text)]
    rows = rows[rows > 0]
    grams = _grams(table.letters[np.frombuffer(f"{text} ".encode("utf-16-le", "surrogatepass"), np.uint16)])
    names = min(len(_NAME.findall(sentence)), 3) / 3
    shape = [np.sqrt(len(rows)) / 3, names, bool(_DIGIT.search(text)), text[-1] in "?？؟", 1]
    return linear.join(
        linear.Features(_GRAMS, grams, np.full(len(grams), 1 / np.sqrt(len(grams) + 1))),
        linear.pooled(table, rows, np.full(len(rows), MEAN / np.sqrt(len(rows) + 1))),
        linear.pooled(table, rows, HEAD * _FADING[: len(rows)]),
        linear.dense(0.5 * np.array(shape)),
    )

MEAN,HEAD=.5,.4

@compiled
def _grams(characters: Ids) -> Ints:
    """Hashed runs of three to five characters, and of one or two in scripts that do not part their words."""
    found = []
    for start in range(len(characters)):
        shortest = 1 if characters[start] >> 16 == letters.UNSPACED else 3
        run = 0
        for end in range(start + 1, min(start + 5, len(characters)) + 1):
            run = (run + (characters[end - 1] & 0xFFFF)) * 1_000_003 % 2_147_483_647
            if end - start >= shortest:
                found.append(run % _GRAMS)
                if start < _EDGE:
                    found.append((run + 1) % _GRAMS)
                if end > len(characters) - _EDGE:
                    found.append((run + 2) % _GRAMS)
    return np.array(list(set(found)), np.int32)
