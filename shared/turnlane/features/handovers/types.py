"""A handover, as clients and agents see it."""

from turnlane.core.errors import InvalidRequest
from turnlane.core.sent import Sent

MAX_REASON_CHARACTERS = 1000


class Handover(Sent):
    reason: str


def check_reason(reason: object) -> str:
    """Return a handover's reason, or refuse an empty one.

    A long one is cut and not refused, since the customer needs the person either way.
    """
    if not isinstance(reason, str) or not reason.strip():
        raise InvalidRequest(
            "A handover needs a reason, as text, for the person who takes it.", param="reason"
        )
    return reason[:MAX_REASON_CHARACTERS]
