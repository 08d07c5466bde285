"""A request for approval of a call that the framework or its provider makes, and Turnlane cannot."""

from turnlane.core.jsonio import Json
from turnlane.engines import event_loop
from turnlane.engines.running import RunningAttempt
from turnlane.engines.tools import gate

_PLACE = {"by_provider": True}


def await_approved(run: RunningAttempt) -> None:
    """If this turn carries such an approval, have the model make the call again, since Turnlane cannot."""
    run.holds.awaits_approved = run.holds.approved_place == _PLACE and run.holds.is_approved_call_open


async def refusal_of(run: RunningAttempt, call: Json) -> str | None:
    """Ask the gate about a call.

    Returns what the model is to be told, or None if the call may go ahead. Each approval lets one call through.
    """
    granted = []

    def grant() -> str:
        granted.append(True)
        return "This call was approved, and passed on to its tool."

    run.holds.note_place(call, _PLACE)
    text = await event_loop.in_thread(
        lambda: gate.pass_through(run, run.transcript.find(call), grant, asks=True)
    )
    return None if granted else text
