"""How many words two texts share, in order. This measures change, and says nothing about quality."""

import re
import unicodedata
from itertools import islice

from rapidfuzz.distance import Indel

# Scripts written without spaces (Thai, Lao, Myanmar, Khmer, kana, Han) are compared a character at a time.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_WORD_AND_SPACE = re.compile(rf"(?:{_WORD.pattern})\s*|\s+")
# The work is quadratic in this.
_MAX_WORDS = 20_000


def similarity(first: str, second: str) -> float:
    """From 0 to 1, and exactly 1 only for equal texts."""
    if first.strip() == second.strip():
        return 1.0
    return min(round(Indel.normalized_similarity(_words(first), _words(second)), 4), 0.9999)


def _words(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return [word.group() for word in islice(_WORD.finditer(folded), _MAX_WORDS)]


def differences(first: str, second: str) -> tuple[list[str], list[str]]:
    """Each text in pieces that are by turns shared and its own, starting with shared."""
    words = _WORD_AND_SPACE.findall(first), _WORD_AND_SPACE.findall(second)
    pieces = [""], [""]
    for step in Indel.opcodes(*([word.strip() for word in side] for side in words)):
        texts = words[0][step.src_start : step.src_end], words[1][step.dest_start : step.dest_end]
        for side, text in zip(pieces, map("".join, texts), strict=True):
            if text and (len(side) % 2 == 1) != (step.tag == "equal"):
                side.append("")
            side[-1] += text
    return pieces
