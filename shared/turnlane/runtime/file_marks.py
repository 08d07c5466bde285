"""In a record or a draft, a short mark stands for the data of a file, which is stored once elsewhere.

A mark is base64 itself, so that a framework can load a message that still has one.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from turnlane.core.jsonio import dumps

T = TypeVar("T")

# Pydantic writes bytes in the URL-safe alphabet.
_PLAIN, _URL_SAFE = "TurnlaneFile", "TurnlaneSafe"
_MARK = re.compile(f"({_PLAIN}|{_URL_SAFE})([0-9a-f]{{40}})")
_MARK_LENGTH = len(_PLAIN) + 40
_TO_PLAIN, _TO_URL_SAFE = str.maketrans("-_", "+/"), str.maketrans("+/", "-_")
_SHORTEST = 1000


class FileMarks:
    def __init__(self, files: Mapping[str, str | None]) -> None:
        """`files` has each file's data by its id, as in `AttemptInput.files`."""
        self._data = {name.removeprefix("file_"): data for name, data in files.items() if data}
        self._digits = {data: digits for digits, data in self._data.items() if len(data) >= _SHORTEST}
        self._lacks_some = len(self._data) < len(files)

    def take_out(self, value: T) -> T:
        """Return `value` with each file's data replaced by its mark."""
        return cast(T, _with_texts(value, self._marked)) if self._digits else value

    def put_back(self, value: T) -> T:
        """Return `value` with each mark replaced by its file's data."""
        return cast(T, _with_texts(value, self._filled)) if self._data else value

    def is_missing_from(self, value: object) -> bool:
        """Whether `value` has the mark of a file that has not been read."""
        return self._lacks_some and bool(_MARK.search(dumps(value)))

    def _marked(self, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        head, comma, data = text.rpartition(",")
        if digits := self._digits.get(data):
            return f"{head}{comma}{_PLAIN}{digits}"
        if digits := self._digits.get(data.translate(_TO_PLAIN)):
            return f"{head}{comma}{_URL_SAFE}{digits}"
        return text

    def _filled(self, text: str) -> str:
        if not (mark := _MARK.fullmatch(text[-_MARK_LENGTH:])) or not (data := self._data.get(mark[2])):
            return text
        head = text[:-_MARK_LENGTH]
        if head[-1:] not in ("", ","):
            return text
        return head + (data if mark[1] == _PLAIN else data.translate(_TO_URL_SAFE))


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
