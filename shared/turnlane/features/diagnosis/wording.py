"""The severity and the title of each kind of finding."""

import re
from typing import Any

from turnlane.features.diagnosis.types import Finding

_HAS_END = re.compile(r"""[.!?\u3002\uff01\uff1f][)"']?$""")
_KINDS = {
    "running": ("info", "The agent is working on a reply"),
    "no_worker": ("error", "No worker can run this turn"),
    "worker_lost": ("warning", "The worker that ran this turn has stopped"),
    "retry": ("warning", "Waiting to try again"),
    "merge": ("info", "Waiting for a pause in the typing"),
    "file": ("info", "Waiting for a file"),
    "rate_limit": ("warning", "Waiting for the agent's rate limit"),
    "budget": ("error", "Waiting, because this month's budget is used up"),
    "tenant_limit": ("warning", "Waiting for the tenant's limit"),
    "free_slot": ("info", "Waiting for a free slot"),
    "turn_failed": ("error", "The last turn failed, so there is no reply"),
    "turn_cancelled": ("warning", "The last turn was cancelled before it had a reply"),
    "earlier_turn_failed": ("warning", "An earlier message was never answered"),
    "unknown_call": ("error", "Nobody knows whether a tool call took effect"),
    "call_not_made": ("error", "An approved call was not made"),
    "staff_approval": ("warning", "Waiting for staff to approve a call"),
    "user_approval": ("info", "Waiting for the customer to confirm a call"),
    "tool_result": ("warning", "Waiting for your application to run a tool"),
    "handover": ("warning", "The agent has handed over, and a person has yet to reply"),
    "needs_person": ("warning", "Paused, and waiting for a person to reply"),
    "skipped": ("warning", "The last message came while the session was paused"),
    "not_asked": ("warning", "No reply was asked for"),
    "empty_reply": ("warning", "The agent finished without saying anything"),
    "callback_no_worker": ("error", "A turn has ended, but no worker is running to send its callback"),
    "callback_pending": ("warning", "A turn has ended, but has not been delivered yet"),
    "callback_sending": ("info", "A turn has ended, and its callback is on its way"),
    "callback_failed": ("error", "A turn has ended, but was not delivered"),
    "delivery_unknown": ("error", "Nobody knows whether a reply reached the customer"),
    "reply_not_sent": ("warning", "A person's reply is stored, but was not sent"),
    "no_messages": ("info", "No messages yet"),
    "paused": ("info", "Paused: a person has taken over"),
    "silent": ("ok", "The agent was told of an event, and stayed silent"),
    "answered": ("ok", "The last message has a reply"),
}


def finding(code: str, *sentences: str | None, **fields: Any) -> Finding:
    severity, title = _KINDS[code]
    ended = (text if _HAS_END.search(text) else f"{text}." for text in sentences if text)
    return Finding(code=code, severity=severity, title=title, detail=" ".join(ended), **fields)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
