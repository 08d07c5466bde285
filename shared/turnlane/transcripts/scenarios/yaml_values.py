"""YAML as JSON values, with the line of each.

The values are built from the parser's events. PyYAML's own loader keeps no lines, lets a repeated key replace the
first in silence, and reads `no` as false, `007` as 7 and `12:30` as 750.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import yaml

from turnlane.core.jsonio import clean_text
from turnlane.transcripts.problems import quoted

Path = tuple[str | int, ...]

MAX_DEPTH = 48
# In one document, counting an alias as all that it stands for.
MAX_VALUES = 200_000
MAX_CHARACTERS = 16 * 2**20
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")


class BadYaml(Exception):
    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause


class Document(NamedTuple):
    value: Any
    lines: dict[Path, int]


class _Node(NamedTuple):
    line: int
    # A text, a list of nodes, or for each key its line and its node.
    content: Any
    is_plain: bool = False


def documents(stream: IO[bytes], is_text: Callable[[Path], bool]) -> Iterator[Document]:
    """Each document, or each item of one that is a list. Where `is_text`, `4.50` stays as it is written."""
    events = yaml.parse(stream, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                anchors: dict[str, _Node] = {}
                first = next(events)
                for start in _members(events) if isinstance(first, yaml.SequenceStartEvent) else [first]:
                    yield _Builder(is_text).document(_node(start, events, anchors, 0))
    except yaml.MarkedYAMLError as error:
        raise BadYaml(*_described(error)) from None
    except yaml.YAMLError:
        raise BadYaml(1, "it is not UTF-8 text, or has a control character. Save it as UTF-8") from None


def _described(error: yaml.MarkedYAMLError) -> tuple[int, str]:
    mark = error.problem_mark or error.context_mark
    cause = ", ".join(filter(None, (error.context, error.problem)))
    advice = "Indent with spaces, and put quotes around text that has a colon or starts with a symbol"
    return mark.line + 1 if mark else 1, f"it is not valid YAML ({cause}). {advice}"


def _members(events: Iterator[Any]) -> Iterator[Any]:
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        yield event


def _node(event: Any, events: Iterator[Any], anchors: dict[str, _Node], depth: int) -> _Node:
    line = event.start_mark.line + 1
    if depth > MAX_DEPTH:
        raise BadYaml(line, f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise BadYaml(
                line, f"no anchor is called {quoted(event.anchor)}. Put quotes around text that starts with *"
            )
        return anchors[event.anchor]
    if event.tag not in (None, "tag:yaml.org,2002:str"):
        raise BadYaml(line, f"it has the tag {quoted(event.tag)}. Put quotes around text that starts with !")
    if isinstance(event, yaml.ScalarEvent):
        node = _Node(line, event.value, not (event.style or event.tag))
        if node.is_plain and event.value.startswith(("“", "‘")) and event.value.endswith(("”", "’")):
            # They would be part of the text, and never_says would then always pass.
            raise BadYaml(line, "it has curly quotes around a text. Use straight ones")
    else:
        inner = (_node(each, events, anchors, depth + 1) for each in _members(events))
        node = _Node(line, list(inner) if isinstance(event, yaml.SequenceStartEvent) else _pairs(inner))
    if event.anchor:
        anchors[event.anchor] = node
    return node


def _pairs(nodes: Iterator[_Node]) -> dict[str, tuple[int, _Node]]:
    own: dict[str, tuple[int, _Node]] = {}
    merged: dict[str, tuple[int, _Node]] = {}
    for key in nodes:
        value = next(nodes)
        if not isinstance(key.content, str):
            raise BadYaml(key.line, "a key is not text. Put quotes around text that starts with { or [")
        if key.content in own:
            raise BadYaml(
                key.line, f"{quoted(key.content)} is given twice. Join the two, or start a new item with -"
            )
        if key.content != "<<" or not key.is_plain:
            own[key.content] = key.line, value
            continue
        for each in value.content if isinstance(value.content, list) else [value]:
            if not isinstance(each.content, dict):
                raise BadYaml(key.line, "<< needs an object to merge")
            merged = each.content | merged
    return merged | own


class _Builder:
    def __init__(self, is_text: Callable[[Path], bool]) -> None:
        self._is_text = is_text
        self._lines: dict[Path, int] = {}
        self._characters = 0

    def document(self, node: _Node) -> Document:
        return Document(self._value(node, (), node.line), self._lines)

    def _value(self, node: _Node, path: Path, line: int) -> Any:
        self._lines[path], content = line, node.content
        self._characters += len(content) if isinstance(content, str) else 0
        if len(self._lines) > MAX_VALUES or self._characters > MAX_CHARACTERS or len(path) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, {MAX_CHARACTERS >> 20} MiB of text or {MAX_DEPTH} levels"
            raise BadYaml(self._lines[()], f"it has more than {limits}")
        if isinstance(content, list):
            return [self._value(item, (*path, index), item.line) for index, item in enumerate(content)]
        if isinstance(content, dict):
            return {
                clean_text(key): self._value(item, (*path, key), at) for key, (at, item) in content.items()
            }
        if node.is_plain and not (content and self._is_text(path)):
            if content.lower() in _WORDS:
                return _WORDS[content.lower()]
            if _NUMBER.fullmatch(content):
                return json.loads(content)
        return clean_text(content)
