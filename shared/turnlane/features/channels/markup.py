"""Writing styled text in a platform's markup, in as many messages as its limit needs."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import ClassVar

from turnlane.features.channels.markdown import Span

# Where to cut, the best first: after a paragraph, a line, a sentence, a word.
_BREAKS = [re.compile(each) for each in (r"\n\n", r"\n", r"[.!?]\s|[。！？]", r"\s")]
_JOINER = "\u200d"
_EDGES = re.compile(r"(\s*)(.*?)(\s*)", re.DOTALL)


class Markup:
    """Plain text. A subclass has marks for styles, or overrides `write_span`."""

    marks: ClassVar[dict[str, str]] = {}

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def messages(self, spans: Sequence[Span]) -> list[str]:
        return [self.write(some) for some in self._split(_joined(spans))]

    def write(self, spans: Sequence[Span]) -> str:
        written = []
        for url, linked in groupby(spans, lambda span: span.url):
            some = list(linked)
            written.append(self.write_link(some, url) if url else "".join(map(self.write_span, some)))
        return "".join(written)

    def write_span(self, span: Span) -> str:
        marks, text = "".join(self.marks.get(style, "") for style in span.styles), self.escape(span.text)
        if not marks or "block" in span.styles:
            return f"{marks}{text}{marks}"
        # A mark counts only if it touches the text, and is closed on the same line.
        edges = (found.groups() for line in text.split("\n") if (found := _EDGES.fullmatch(line)))
        return "\n".join(f"{lead}{core and marks + core + marks[::-1]}{tail}" for lead, core, tail in edges)

    def write_link(self, label: Sequence[Span], url: str) -> str:
        if "".join(span.text for span in label) in (url, url.partition(":")[2]):
            return self.escape(label[0].text if len(label) == 1 else url)
        return f"{''.join(map(self.write_span, label))} ({self.escape(url)})"

    def escape(self, text: str) -> str:
        return text

    def fits(self, spans: Sequence[Span]) -> bool:
        return utf16_length(self.write(spans)) <= self.limit

    def _split(self, spans: list[Span]) -> Iterator[list[Span]]:
        # A link that is too long for a message can be cut only as text.
        spans = [
            each
            for span in spans
            for each in ([span] if len(span.url or "") < self.limit // 8 else _unlinked(span))
        ]
        text = "".join(span.text for span in spans)
        while text.strip():
            # The indent of a line of code stays.
            start = len(text) - len(text.lstrip())
            start = text.rfind("\n", 0, start) + 1 or (0 if "block" in spans[0].styles else start)
            spans, text = _slice(spans, start, len(text)), text[start:]
            end = self._end_of_first(spans, text)
            if shown := text[:end].rstrip():
                yield _slice(spans, 0, len(shown))
            spans, text = _slice(spans, end, len(text)), text[end:]

    def _end_of_first(self, spans: list[Span], text: str) -> int:
        head = _slice(spans, 0, self.limit)
        if len(text) <= self.limit and self.fits(head):
            return len(text)
        ends = range(1, min(len(text), self.limit) + 1)
        most = max(bisect_left(ends, True, key=lambda end: not self.fits(_slice(head, 0, end))), 1)
        # A cut can lengthen what is written, as when it makes a link's label differ from its URL.
        return next(
            (end for end in _cuts(text, most) if self.fits(_slice(head, 0, len(text[:end].rstrip())))), 1
        )


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", errors="surrogatepass")) // 2


def _cuts(text: str, most: int) -> Iterator[int]:
    for pattern in _BREAKS:
        yield from [found.end() for found in pattern.finditer(text, most // 2, most)][-1:]
    yield from (end for end in range(most, max(most - 32, 0), -1) if not _is_within_character(text, end))
    yield from range(most, 0, -1)


def _is_within_character(text: str, at: int) -> bool:
    """Whether a cut would part an accent, a skin tone, a joined emoji or a flag from the rest of it."""
    following = text[at : at + 1] or " "
    letters_of_flags = at - len(text[:at].rstrip("".join(map(chr, range(0x1F1E6, 0x1F200)))))
    return (
        _JOINER in (text[at - 1], following)
        or unicodedata.category(following) in ("Mn", "Mc", "Me")
        or "\U0001f3fb" <= following <= "\U0001f3ff"
        or letters_of_flags % 2 == 1
    )


def _slice(spans: Sequence[Span], start: int, end: int) -> list[Span]:
    kept, at = [], 0
    for span in spans:
        if at >= end:
            break
        if text := span.text[max(start - at, 0) : end - at]:
            kept.append(span._replace(text=text))
        at += len(span.text)
    return kept


def _joined(spans: Sequence[Span]) -> list[Span]:
    alike = groupby((span for span in spans if span.text), lambda span: (span.styles, span.url))
    return [Span("".join(span.text for span in some), *look) for look, some in alike]


def _unlinked(span: Span) -> list[Span]:
    return [span._replace(url=None), *([] if span.text == span.url else [Span(f" ({span.url})")])]
