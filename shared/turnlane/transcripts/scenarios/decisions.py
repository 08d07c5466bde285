"""Which waiting call a scenario's step decides, as a person or as a customer who answers yes or no."""

from collections.abc import Sequence

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of
from turnlane.features.approvals.types import WAITING, Decision, yes_or_no
from turnlane.transcripts.scenarios.format import Held
from turnlane.transcripts.scenarios.played import MadeCall, Played


def answer_in(input: Sequence[Message]) -> bool | None:
    return yes_or_no(text_of(input[0])) if len(input) == 1 else None


def by_step(wanted: Held, approve: bool, before: Sequence[Played]) -> Decision | None:
    """The decision of an `approve` or `deny` step, on the call that has waited longest of those that it describes."""
    for asked in _waiting(before):
        if MadeCall(asked["tool"], asked["arguments"], WAITING[asked["by"]]).is_like(wanted):
            return _decision(asked, approve)
    return None


def by_message(input: Sequence[Message], before: Sequence[Played]) -> Decision | None:
    """The decision that a customer's yes or no makes, if any.

    As in a live session, the question must be the last thing that the customer was told.
    """
    if (approve := answer_in(input)) is None:
        return None
    last = next((turn for turn in reversed(before) if turn.reply), None)
    questions = [_call(asked) for asked in last.approvals if asked["by"] == "user"] if last else []
    return next((_decision(asked, approve) for asked in _waiting(before) if _call(asked) in questions), None)


def _waiting(turns: Sequence[Played]) -> list[Json]:
    waiting: list[Json] = []
    for turn in turns:
        waiting = [asked for asked in waiting if asked["id"] != turn.decided]
        # The same call has one approval for as long as that is open.
        waiting += [asked for asked in turn.approvals if _call(asked) not in map(_call, waiting)]
    return waiting


def _call(asked: Json) -> tuple[str, Json]:
    return asked["tool"], asked["arguments"]


def _decision(asked: Json, approve: bool) -> Decision:
    fields = {name: asked[name] for name in ("id", "tool", "arguments", "place")}
    return Decision(status="approved" if approve else "denied", **fields)
