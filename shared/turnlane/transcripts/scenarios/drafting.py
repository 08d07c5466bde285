"""Writes what happened in a stored session as a scenario, for a person to change into what should have."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import yaml

from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, open_tool_calls
from turnlane.features.approvals.types import WAITING
from turnlane.transcripts.comparing.results import parsed_arguments, reply_text, shown_calls
from turnlane.transcripts.conversation import ASK, HAND_OVER, GivenTurn, find_act

_HEADING = """\
# Written from a stored session, so it may have personal data. Remove that before you commit it.
# Each expect describes what the agent did. Change it to what the agent should do.
"""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        if tag.endswith(":float") and "e" in value:
            # The reader takes only plain decimals for numbers.
            value = f"{float(value):.20f}"
        elif tag.endswith(":str") and (value.lower() in ("null", "true", "false") or not value.isprintable()):
            style = "|" if value.replace("\n", "").isprintable() and "\n" in value else '"'
        return super().represent_scalar(tag, value, style)


def draft(name: str, session: Json, memory: Json, turns: Sequence[GivenTurn]) -> str:
    """Write the turns as a scenario in YAML.

    `session` has the "instructions" and "metadata" that the session has now.
    """
    settings = [turn.options.get("session", session) for turn in turns]
    is_changed = any(each != settings[0] for each in settings)
    scenario = {"name": name, **({} if is_changed else settings[0]), "memory": memory}
    scenario |= {"secrets": turns[0].options.get("secret_names"), "state": turns[0].state_before}
    scenario = _without_empty(scenario)
    scenario["turns"] = [
        _step(turn, own if is_changed else {}, is_first=turn is turns[0])
        for turn, own in zip(turns, settings, strict=True)
    ]
    return _HEADING + yaml.dump(scenario, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def without_client_tools(turns: Sequence[GivenTurn]) -> list[GivenTurn]:
    """Leave out the turns in which a client ran a tool.

    A scenario has no client to run a tool, so such a call and its result are history for the next turn.
    """
    kept: list[GivenTurn] = []
    first, history = None, list[Message]()
    for turn in turns:
        first = first or turn
        if turn.input[0]["role"] == "tool" or open_tool_calls(turn.output):
            history += [*turn.history, *turn.input, *turn.output]
        else:
            kept.append(
                replace(turn, history=history + turn.history, state_after_last=first.state_after_last)
            )
            first, history = None, []
    return kept


def _step(turn: GivenTurn, settings: Json, *, is_first: bool) -> Json:
    last = turn.state_before if is_first else turn.state_after_last
    step = {
        "metadata": settings.get("metadata", {}) | turn.metadata,
        "instructions": turn.options.get("instructions", settings.get("instructions")),
        "state": {key: value for key, value in turn.state_before.items() if last.get(key) != value},
        "tools": [_stand_in(item) for item in turn.tools if item["result"] not in WAITING.values()],
    }
    calls, reply = shown_calls(turn.output), (reply_text(turn.output) or "").strip()
    made = [{"name": item["name"], "arguments": parsed_arguments(item["arguments"])} for item in turn.tools]
    # Those within a step are not in the output.
    calls += [call for call in made if call not in calls and call | {"held": True} not in calls]
    expect = {
        "approval": [call["name"] for call in calls if call.get("held")],
        "says": [reply.splitlines()[0][:200]] if reply else None,
        "hands_over": bool(find_act(turn.acts, HAND_OVER)),
        "question": bool(find_act(turn.acts, ASK)),
    }
    (answer,) = turn.options.get("resume", [None])
    said = {"user": _as_written(turn.input)} if answer is None else {"resume": answer}
    return (
        _without_empty({"history": turn.history})
        | said
        | _without_empty(step)
        | {"expect": {"calls": list(map(_call, calls)), **_without_empty(expect)}}
    )


def _as_written(input: list[Message]) -> Any:
    match input:
        case [{"role": "user", "content": str(text)}] if text.strip():
            return text
    return input


def _call(call: Json) -> Json:
    arguments = call["arguments"] if isinstance(call["arguments"], dict) else None
    return _without_empty({"tool": call["name"], "arguments": arguments})


def _stand_in(item: Json) -> Json:
    call = _call(item | {"arguments": parsed_arguments(item["arguments"])})
    state = {key: change[1] for key, change in item.get("changes", {}).items() if change[1:]}
    memory = {
        name.removeprefix("memory:"): change[0]
        for name, change in item.get("effects", {}).items()
        if name.startswith("memory:") and change and change[0] is not None
    }
    done = {"state": state, "memory": memory, "hands_over": "handover:" in item.get("effects", {})}
    return call | {"result": _as_data(item["result"])} | _without_empty(done)


def _as_data(result: str) -> Any:
    """A tool's result as data if it is JSON, or else as the text that it is.

    JSON is easier to edit as YAML, but only if the agent then gets the very same text.
    """
    try:
        value = jsonio.parse(result)
    except InvalidRequest:
        return result
    return value if isinstance(value, dict | list) and jsonio.dumps(value) == result else result


def _without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
