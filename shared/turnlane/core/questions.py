"""The forms of a question's value that every client knows, and an answer that is sent as JSON."""

from typing import Any, NamedTuple

# Questions' ids begin with this.
ID_PREFIX = "question"


class JsonAnswer(NamedTuple):
    value: Any
    # If it is given, the answer is refused unless that question is the open one.
    question_id: str | None = None


def words_of(value: object) -> str:
    """The question as text, or "" if its value has none."""
    text = value.get("question") if isinstance(value, dict) else value
    return text if isinstance(text, str) and text.strip() else ""


def options_of(value: object) -> list[str]:
    match value:
        case {"options": [*options]} if all(isinstance(each, str) and each.strip() for each in options):
            return options
    return []
