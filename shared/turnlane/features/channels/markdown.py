"""Reading a model's Markdown as a flat list of styled texts, which can be cut anywhere and stay well-formed."""

from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# HTML stays text. Nesting is cut off far below Python's limit on recursion.
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 40}).enable(["strikethrough", "table"])
_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
# Only these schemes become links. Others, such as tg://user, can mention a person or start an app.
_LINKS = ("http://", "https://", "mailto:", "tel:")


class Span(NamedTuple):
    text: str
    # Of "bold", "italic" and "strike", the outermost first. Or only "code", or only "block" for a code block.
    styles: tuple[str, ...] = ()
    url: str | None = None


def read_markdown(text: str) -> list[Span]:
    try:
        tokens = _PARSER.parse(text)
        # The parser drops what lies deeper than its limit.
        if any(token.level >= _PARSER.options["maxNesting"] - 2 for token in tokens):
            return [Span(text)]
        spans = list(_blocks(SyntaxTreeNode(tokens), "", "\n\n"))
    except RecursionError:
        return [Span(text)]
    # Text that is all syntax, such as a link's definition, must not become silence.
    return spans if any(span.text.strip() for span in spans) else [Span(text)]


def _blocks(parent: SyntaxTreeNode, indent: str, between: str) -> Iterator[Span]:
    for place, node in enumerate(parent.children):
        if place:
            yield Span(between + indent)
        match node.type:
            case "paragraph" | "heading":
                yield from _inline(node, ("bold",) if node.type == "heading" else (), None, indent)
            case "fence" | "code_block":
                yield Span(node.content.rstrip("\n"), ("block",))
            case "bullet_list" | "ordered_list":
                yield from _items(node, indent)
            case "blockquote":
                yield Span("> ")
                yield from _blocks(node, f"{indent}> ", "\n")
            case "table":
                yield from _table(node, indent)
            case _:
                yield Span("———")


def _items(node: SyntaxTreeNode, indent: str) -> Iterator[Span]:
    for place, item in enumerate(node.children):
        mark = f"{int(node.attrs.get('start', 1)) + place}. " if node.type == "ordered_list" else "• "
        yield Span(f"\n{indent}{mark}" if place else mark)
        yield from _blocks(item, f"{indent}   ", "\n")


def _table(node: SyntaxTreeNode, indent: str) -> Iterator[Span]:
    """Write a table as one line for each row.

    No platform has tables, and columns of fixed width wrap badly on a phone.
    """
    for number, row in enumerate(row for section in node.children for row in section.children):
        for place, cell in enumerate(row.children):
            yield Span(" | " if place else f"\n{indent}" if number else "")
            yield from _inline(cell, () if number else ("bold",), None, indent)


def _inline(parent: SyntaxTreeNode, styles: tuple[str, ...], url: str | None, indent: str) -> Iterator[Span]:
    for place, node in enumerate(parent.children):
        match node.type:
            case "text":
                yield Span(node.content, styles, url)
            case "code_inline":
                yield Span(node.content, styles if url else ("code",), url)
            case "softbreak" | "hardbreak":
                yield Span(f"\n{indent}")
            case "link" | "image":
                target = str(node.attrs.get("href") or node.attrs.get("src") or "")
                is_link = target.lower().startswith(_LINKS)
                label = list(_inline(node, styles, target if is_link else None, indent))
                if not any(span.text.strip() for span in label):
                    label = [Span(target, styles)]
                elif target and not is_link:
                    label.append(Span(f" ({target})", styles))
                yield from label
            case "em" | "strong" if _is_within_word(parent, place):
                # As in 2*3*4, where the stars are meant.
                yield Span(node.markup, styles, url)
                yield from _inline(node, styles, url, indent)
                yield Span(node.markup, styles, url)
            case _:
                added = [style] if (style := _STYLES.get(node.type)) and style not in styles else []
                yield from _inline(node, (*styles, *added), url, indent)


def _is_within_word(parent: SyntaxTreeNode, place: int) -> bool:
    """Whether the emphasis has a letter or a digit on both sides.

    Only ASCII counts, because Chinese has no spaces around its emphasis.
    """
    around = parent.children[max(place - 1, 0) : place + 2]
    if not place or len(around) < 3 or around[0].type != "text" or around[2].type != "text":
        return False
    return all(edge.isascii() and edge.isalnum() for edge in (around[0].content[-1:], around[2].content[:1]))
