"""A model server with every known rule at once, and a conversation that is kept as a worker keeps it."""

import json
import re

from tests.engines.attempts import user
from tests.support.model_server import delta, events, fail, say

_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id"}
MAX_CHARACTERS = 12_000


def broken_rule(messages, own=()):
    """`own` are the fields that this server writes."""
    ids, waiting, last = [], [], None
    for index, message in enumerate(messages):
        role, made = message["role"], message.get("tool_calls") or []
        if role == "developer" or (role == "system" and index):
            return "a system message that is not the first"
        if message.keys() - _FIELDS - set(own) or any(
            c.keys() - {"id", "type", "function", *own} for c in made
        ):
            return "an unknown field"
        if not made and not str(message.get("content") or "").strip():
            return "a blank message"
        if role == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result with no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "a call with no result"
        elif role != "system" and (role == "user") != (last in (None, "system", "assistant")):
            return "roles that do not take turns"
        for call in made:
            if call["id"] in ids or not re.fullmatch(r"[\w-]{1,40}", call["id"]):
                return "a bad call id"
            try:
                json.loads(call["function"]["arguments"]).keys()
            except (ValueError, AttributeError):
                return "arguments that are not an object"
            if own and not ("reasoning_content" in message and "extra_content" in call):
                return "a call without its signature"
            ids.append(call["id"])
            waiting.append(call["id"])
        last = role
    return "no question" if waiting or last not in ("user", "tool") else None


def refused_content(messages):
    text = json.dumps(messages)
    images = text.count('"type": "image_url"')
    return "dead.png" in text or "POISON" in text or images > 2 or len(text) > MAX_CHARACTERS


def strict(request):
    """It never says why. The model "thinker" signs its calls. "look X" makes it call the tool `look`."""
    own = ("reasoning_content", "extra_content") if request.body["model"] == "thinker" else ()
    request.refused = broken_rule(request.messages, own) or refused_content(request.messages)
    last = request.messages[-1]
    if request.refused:
        fail(400, "No.")(request)
    elif (
        last["role"] == "user"
        and request.body.get("tools")
        and (asked := re.search(r"look (\w+)\W*$", str(request.text)))
    ):
        function = {"name": "look", "arguments": json.dumps({"at": asked[1]})}
        call = {"index": 0, "id": "call_0", "type": "function", "function": function}
        call |= {"extra_content": {"signature": "s"}} if own else {}
        thought = {"reasoning_content": ""} if own else {}
        message = {"role": "assistant", "tool_calls": [call], **thought}
        if request.body.get("stream"):
            events(delta(**message), delta("tool_calls"))(request)
        else:
            request.respond(200, {"choices": [{"message": message, "finish_reason": "tool_calls"}]})
    else:
        say("Fine.")(request)


def found(at):
    return {"big": "kettle " * 10_000, "bad": "POISON", "nothing": ""}.get(at, f"saw {at}")


def image(name):
    return user([{"type": "image_url", "image_url": {"url": f"http://127.0.0.1/{name}.png"}}])


class Conversation:
    def __init__(self, agent, server, history=()):
        self.agent, self.server, self.history, self.memory = agent, server, list(history), None

    def say(self, new, agent=None, **fields):
        new = [user(new)] if isinstance(new, str) else new
        before, stored = len(self.server.requests), json.dumps(self.history)
        done = (agent or self.agent).run(new, history=self.history, window_state=self.memory, **fields)
        assert json.dumps(self.history) == stored
        # PostgreSQL reorders the keys of a message.
        self.history += json.loads(json.dumps(new + done.output, sort_keys=True))
        self.memory = json.loads(json.dumps(done.window_state))
        self.requests = self.server.requests[before:]
        self.sent = json.dumps(self.requests[-1].messages) if self.requests else ""
        return done
