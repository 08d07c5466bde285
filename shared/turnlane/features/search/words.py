"""Dividing text into words, and matching a search against them.

PostgreSQL's own parser depends on the database's locale and cannot divide Chinese, so it gets finished words.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from turnlane.core.errors import InvalidRequest

# These keep a message within a tsvector, which holds 1 MB and counts positions up to 16,383.
MAX_CHARACTERS = 100_000
_MAX_WORDS = 16_000
_MAX_WORD_LENGTH = 40
_SHORTEST_STEM = 4

# Han, kana, Hangul, Thai, Lao, Burmese and Khmer, in which spaces do not divide words.
_UNSPACED = (
    "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af\u3041-\u3096\u30a1-\u30fa\u30fc"
    "\u3099\u309a\uff66-\uff9f\uac00-\ud7a3\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3"
)
# Half-width and decomposed kana have their voicing mark as a second code point.
_CHARACTER = re.compile(".[\u3099\u309a\uff9e\uff9f]?")
# Accents, and the optional vowel marks of Hebrew and Arabic.
_ACCENTS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f"
# Python does not count the vowel signs of Indian scripts as letters.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_RUN = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]+|[{_ACCENTS}{_INDIC}]+)+")
_NO_LETTER = re.compile(rf"[^\w{_INDIC}]")
_ASCII_WORD = re.compile("[a-z0-9]+")
_PHRASE = re.compile(r'["“]([^"“”]*)["”]|([^\s"“”,;\u3001\u3002\uff0c\uff1b]+)')


class Word(NamedTuple):
    text: str
    start: int
    end: int
    # Only in a script with no spaces: where the first of its two characters ends.
    first_end: int | None = None


class Phrase(NamedTuple):
    """Words that must follow each other. With `open_end`, the last need only be the start of a word."""

    words: list[Word]
    open_end: bool

    def as_tsquery(self) -> str:
        return " <-> ".join(f"'{word.text}'" for word in self.words) + (":*" if self.open_end else "")

    def spans_in(self, said: Sequence[Word]) -> Iterator[tuple[int, int]]:
        *before, last = [word.text for word in self.words]
        for at in range(len(before), len(said)):
            word = said[at]
            ends_here = word.text.startswith(last) if self.open_end else word.text == last
            if ends_here and [each.text for each in said[at - len(before) : at]] == before:
                yield said[at - len(before)].start, (self.open_end and word.first_end) or word.end


def words_of(text: str) -> list[Word]:
    return list(islice(_divide(text), _MAX_WORDS))


def as_tsvector(text: str) -> str:
    if text.isascii():
        # The same words as `words_of` gives, but several times as fast.
        words = [word[:_MAX_WORD_LENGTH] for word in _ASCII_WORD.findall(text.lower())[:_MAX_WORDS]]
    else:
        words = [word.text for word in words_of(text)]
    return " ".join([f"'{word}':{place}" for place, word in enumerate(words, 1)])


def parse_search(text: str) -> list[Phrase]:
    """Split a search into phrases.

    What is in quotes or has no space in it, such as an order number or an address, is one phrase.
    """
    phrases = []
    for quoted, bare in _PHRASE.findall(text):
        if not (words := words_of(quoted or bare)):
            continue
        last = words[-1]
        if len(words) > 1 and words[-2].end == last.end:
            # The pair before it holds this character, whatever follows it in a message.
            phrases.append(Phrase(words[:-1], open_end=False))
        else:
            is_stem = bool(bare) and len(last.text) >= _SHORTEST_STEM and last.text.isalpha()
            phrases.append(Phrase(words, open_end=last.first_end is not None or is_stem))
    if not phrases:
        raise InvalidRequest("q has no letter or digit to search for.", param="q")
    return phrases


def _divide(text: str) -> Iterator[Word]:
    """Split text into words. In a script with no spaces, each character makes a word with the one after it."""
    for run in _RUN.finditer(text):
        start, end = run.span()
        if run[1]:
            edges = [*(each.start() for each in _CHARACTER.finditer(text, start, end)), end, end]
            for at, first_end, pair_end in zip(edges, edges[1:], edges[2:], strict=False):
                yield Word(unicodedata.normalize("NFKC", text[at:pair_end]), at, pair_end, first_end)
        elif word := _fold(run[0][: 4 * _MAX_WORD_LENGTH]):
            yield Word(word, start, end)


def _fold(word: str) -> str:
    """The word without case, accents or differences of width."""
    plain = (
        word.lower() if word.isascii() else _NO_LETTER.sub("", unicodedata.normalize("NFKD", word).casefold())
    )
    return plain[:_MAX_WORD_LENGTH]
