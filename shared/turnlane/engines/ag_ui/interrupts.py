"""A run's interrupts. One that is about a call is an approval, and any other is a question."""

from ag_ui.core import Interrupt

from turnlane.core.jsonio import Json
from turnlane.engines.ag_ui.own_calls import OwnCalls
from turnlane.engines.ag_ui.reading import as_json


def sort_out(interrupts: list[Interrupt], own: OwnCalls) -> tuple[list[Json], list[Json]]:
    """Split interrupts into the entries of `resume` that can be given at once, and the questions for the user.

    A turn never waits for a person, so a call that lacks its approval is refused, with the reason that it waits.
    """
    resume, questions = [], []
    for each in interrupts:
        if each.reason != "tool_call" or (call_id := each.tool_call_id or "") not in own.running:
            questions.append(_question(each))
        elif own.is_approved(call_id):
            resume.append(answer(each.id, {"approved": True}))
        else:
            resume.append(answer(each.id, {"approved": False, "reason": own.hold(call_id)}))
    return resume, questions


def answer(interrupt_id: str, payload: object) -> Json:
    return {"interruptId": interrupt_id, "status": "resolved", "payload": payload}


def _question(interrupt: Interrupt) -> Json:
    fields = as_json(interrupt)
    more = {"schema": fields.get("responseSchema"), "metadata": fields.get("metadata")}
    if interrupt.message and not any(more.values()):
        return {"id": fields["id"], "value": fields["message"]}
    value = {"question": fields.get("message"), "reason": fields["reason"], **more}
    return {"id": fields["id"], "value": {name: each for name, each in value.items() if each}}
