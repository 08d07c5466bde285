"""Approvals in a chat. The sender counts as the user, even with an API key, and cannot decide staff approvals."""

from typing import NamedTuple

from turnlane.api.caller import caller
from turnlane.api.state import state
from turnlane.core.errors import Conflict
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.features.access.browser_tokens import BrowserToken
from turnlane.features.approvals import deciding
from turnlane.features.approvals.deciding import Verdict
from turnlane.features.approvals.reading import Reach, get_approval, list_approvals
from turnlane.features.chats import reading
from turnlane.features.chats.reading import Entry

MAX_REASON_CHARACTERS = 1000


class Answer(NamedTuple):
    approval_id: str
    approve: bool
    reason: object = None
    # The id that the client knows. A call that was asked for twice has one approval and two ids.
    call_id: str | None = None


def decide(key: SessionKey, answer: Answer, token: BrowserToken | None) -> Json:
    backend, reach = state().backend, Reach(key.owner, user_of=key)
    reason = answer.reason[:MAX_REASON_CHARACTERS] if isinstance(answer.reason, str) else None
    verdict = Verdict(answer.approve, reason, "user", "browser_token" if token else caller().key_id)
    try:
        approval = deciding.decide(backend, reach, answer.approval_id, verdict)
    except Conflict as error:
        if error.code != "already_decided":
            raise
        # The client would send this answer with every request, so it is told what has happened instead.
        approval = get_approval(backend, reach, answer.approval_id)
    return approval | {"tool_call_id": answer.call_id or approval["tool_call_id"]}


def read_chat(key: SessionKey) -> tuple[list[Entry], list[Json]]:
    """The chat, together with the approvals that its user may decide."""
    backend, newest = state().backend, PageRequest(1000, None, "desc")
    own: list[Json] = list_approvals(backend, Reach(key.owner, user_of=key), newest)["data"][::-1]
    return reading.read_chat(backend, key, {each["decision_turn_id"]: each["turn_id"] for each in own}), own
