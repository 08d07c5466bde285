"""A turn's feedback, as clients see it."""

from typing import Literal

from turnlane.core.sent import Sent


class Feedback(Sent):
    rating: Literal["up", "down"]
    comment: str | None = None
