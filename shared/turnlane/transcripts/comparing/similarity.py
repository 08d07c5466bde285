"""How many words two texts share, in order. This measures change, and says nothing about quality."""

import re
import unicodedata
from itertools import islice
from typing import Any

# Scripts written without spaces (Thai, Lao, Myanmar, Khmer, kana, Han) are compared a character at a time.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_WORD_AND_SPACE = re.compile(rf"(?:{_WORD.pattern})\s*|\s+")
# Only this many words are compared, because the work grows with their square.
_MAX_WORDS = 20_000
# Characters: how many after the first difference are compared, and how many are kept around each.
_MAX_COMPARED = 40_000
_CONTEXT = 200


def similarity(first: str, second: str) -> float:
    """How alike two texts are, from 0 to 1. It is exactly 1 only for equal texts."""
    if first.strip() == second.strip():
        return 1.0
    return min(round(_distance().Indel.normalized_similarity(_words(first), _words(second)), 4), 0.9999)


def _words(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return [word.group() for word in islice(_WORD.finditer(folded), _MAX_WORDS)]


def differences(first: str, second: str) -> tuple[list[str], list[str]]:
    """Split each text into pieces that alternate between shared and its own, starting with a shared one."""
    words = _WORD_AND_SPACE.findall(first), _WORD_AND_SPACE.findall(second)
    pieces = [""], [""]
    for step in _distance().Indel.opcodes(*([word.strip() for word in side] for side in words)):
        texts = words[0][step.src_start : step.src_end], words[1][step.dest_start : step.dest_end]
        for side, text in zip(pieces, map("".join, texts), strict=True):
            if text and (len(side) % 2 == 1) != (step.tag == "equal"):
                side.append("")
            side[-1] += text
    return pieces


def shortened_differences(first: str, second: str, limit: int) -> tuple[list[str], list[str]]:
    """As `differences`. Of a text over `limit` characters it leaves out what is shared before what differs."""
    if max(len(first), len(second)) <= limit:
        return differences(first, second)
    same = first[: _distance().Prefix.similarity(first, second)]
    start = max(same.rfind(" "), len(same) - _CONTEXT, 0)
    end = start + _MAX_COMPARED
    sides = differences(first[start:end], second[start:end])
    for side, text in zip(sides, (first, second), strict=True):
        side[0] = text[:start] + side[0]
        room = limit
        for index, piece in enumerate(side):
            side[index] = shortened(piece, max(room, 0) if index % 2 else 2 * _CONTEXT)
            room -= len(side[index])
            if room < 0 or index == len(side) - 1:
                rest = sum(map(len, side[index + 1 :])) + len(text[end:])
                side[index:] = [side[index] + (f" [{rest:,} more characters]" if rest else "")]
                break
    return sides


def shortened(text: str, limit: int) -> str:
    """Cut the middle out of a text that is over the limit, and keep both ends."""
    half = max(limit // 2, _CONTEXT)
    return (
        text
        if len(text) <= 2 * half
        else f"{text[:half]} [{len(text) - 2 * half:,} more characters] {text[-half:]}"
    )


def _distance() -> Any:
    # Imported on first use, so that a worker that compares nothing does not keep it in memory.
    from rapidfuzz import distance

    return distance
