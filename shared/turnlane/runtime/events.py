"""The text of a reply while it is written. It is sent on at once, and may be lost."""

from typing import NamedTuple


class Text(NamedTuple):
    """The next piece of the assistant message that is being written."""

    text: str


class Restart(NamedTuple):
    """The text so far was not the last assistant message: another begins."""
