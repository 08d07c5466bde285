"""Compares a turn's reply with the recorded one. A result is the object that `--out` has on each line."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from turnlane.core.doubts import LOST, REPLACED
from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message, calls_with_results, text_of
from turnlane.features.approvals.types import WAITING
from turnlane.transcripts.comparing.similarity import similarity


def reply_text(messages: Sequence[Message]) -> str | None:
    """All that the agent said, before, between and after its tool calls."""
    texts = (text_of(message) for message in messages if message["role"] == "assistant")
    return "\n".join(filter(None, texts)) or None


def tool_calls(messages: Sequence[Message]) -> list[Json]:
    functions = (call["function"] for message in messages for call in message.get("tool_calls") or ())
    return [
        {"name": function["name"], "arguments": parsed_arguments(function["arguments"])}
        for function in functions
    ]


def shown_calls(messages: Sequence[Message]) -> list[Json]:
    """The messages' tool calls, as a result shows them.

    A call that waits for approval is marked, since it is not the same as one that is made.
    """
    results = (result for group in calls_with_results(messages) for _, result in group)
    return [
        call | {"held": True} if result and text_of(result) in WAITING.values() else call
        for call, result in zip(tool_calls(messages), results, strict=True)
    ]


def recorded_tools(messages: Sequence[Message]) -> list[Json]:
    """Each answered call with its result. Logs reuse ids, so a result answers the latest call with its id."""
    waiting: list[Json] = []
    answered = []
    for message in messages:
        if message.get("tool_calls"):
            waiting = list(message["tool_calls"])
        elif message["role"] == "tool":
            for call in waiting:
                if call["id"] == message["tool_call_id"]:
                    name, arguments = call["function"]["name"], call["function"]["arguments"]
                    answered.append({"name": name, "arguments": arguments, "result": text_of(message)})
                    waiting.remove(call)
                    break
    return answered


def turn_result(
    *,
    conversation: str,
    turn: int,
    input: Sequence[Message],
    recorded: Sequence[Message],
    output: Sequence[Message],
    status: str,
    latency_ms: float | None = None,
    usage: Json | None = None,
    error: Json | None = None,
    test: Json | None = None,
    acts: tuple[list[Json], list[Json]] | None = None,
    doubts: Sequence[str] = (),
    is_same_agent: bool = False,
) -> Json:
    """Compare one turn's reply with its recording.

    `acts` are the recording's and the reply's, such as a handover. They are compared like calls.
    """
    before, after = acts or ([], [])
    result = compared(
        {
            "conversation": conversation,
            "turn": turn,
            "input": "\n".join(map(text_of, input)),
            "recorded": reply_text(recorded),
            "reply": reply_text(output),
            "tool_calls": shown_calls(output) + after,
            "recorded_tool_calls": shown_calls(recorded) + before,
            "status": status,
            "latency_ms": latency_ms,
            "usage": usage,
            "error": error,
            **({"test": test} if test else {}),
        }
    )
    reasons = LOST | REPLACED if is_same_agent and result["equal"] is False else LOST
    if status == "completed" and (why := next((reasons[each] for each in reasons if each in doubts), None)):
        return unmeasured(result | {"equal": None}, why)
    return result


def compared(result: Json) -> Json:
    """`result` with the fields that follow from its two sides."""
    recorded, reply = result["recorded"], result["reply"]
    has_recording = recorded is not None or bool(result["recorded_tool_calls"])
    is_comparable = result["status"] == "completed" and recorded is not None and reply is not None
    lexical = similarity(recorded, reply) if is_comparable else None
    tools_match = equal = None
    score = 0.0 if result["status"] == "failed" else None
    if result["status"] == "completed":
        tools_match = _as_bag(result["tool_calls"]) == _as_bag(result["recorded_tool_calls"])
        if has_recording:
            text_score = 1.0 if recorded is None and reply is None else lexical or 0.0
            score = text_score if tools_match else 0.0
            equal = score == 1
    result = result | {"tools_match": tools_match, "similarity": lexical, "equal": equal, "score": score}
    return _checked(result) if "test" in result and result["status"] == "completed" else result


def _checked(result: Json) -> Json:
    """A scenario's turn is scored by its expectations, whatever it is compared with."""
    if (checks := result["test"].get("checks")) is None:
        return unmeasured(result, "The scenario did not run to its end.")
    if any(check["holds"] is False for check in checks):
        return result | {"score": 0.0}
    doubts = [check["found"] for check in checks if check["holds"] is None]
    return unmeasured(result, doubts[0]) if doubts else result | {"score": 1.0}


def unmeasured(result: Json, why: str) -> Json:
    return result | {"score": None, "unmeasured": why}


def problems_of(result: Json) -> list[str]:
    """The expectations that did not hold, or else why the turn was not measured."""
    checks = (result.get("test") or {}).get("checks") or ()
    problems = [problem_text(check) for check in checks if not check["holds"]]
    return problems or ([result["unmeasured"]] if result.get("unmeasured") else [])


def problem_text(check: Json) -> str:
    return f"{'Not measured' if check['holds'] is None else 'Broken'}: {check['expected']}. {check['found']}"


def outcome(result: Json) -> str:
    """One of: equal, changed, unrecorded, unmeasured, failed, unfinished, and for a scenario passed, broken."""
    if result["status"] != "completed":
        return "failed" if result["status"] == "failed" else "unfinished"
    if "test" in result:
        return {1.0: "passed", None: "unmeasured"}.get(result["score"], "broken")
    if result["equal"] is None:
        return "unmeasured" if result.get("unmeasured") else "unrecorded"
    return "equal" if result["equal"] else "changed"


def parsed_arguments(arguments: str) -> Any:
    try:
        return clean(json.loads(arguments or "{}"))
    except (ValueError, RecursionError):
        return arguments


def _as_bag(calls: list[Json]) -> Counter[str]:
    """The calls in a form that is equal whatever the order of the calls and of their keys, and in which 2.0 is 2."""
    return Counter(json.dumps(_whole_numbers(call), sort_keys=True) for call in calls)


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
