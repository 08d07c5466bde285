"""A turn as OpenAI's response object."""

from datetime import datetime

from turnlane.core.ids import message_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import open_tool_calls, text_of
from turnlane.core.questions import options_of
from turnlane.core.turn_options import TurnOptions
from turnlane.features.approvals.types import prompts_of
from turnlane.web.protocols.openai.items import call_item, text_part

BETWEEN_TEXTS = "\n\n"

_DEFAULTS: Json = {
    **dict.fromkeys(("previous_response_id", "conversation", "reasoning", "max_output_tokens")),
    **dict.fromkeys(("max_tool_calls", "safety_identifier", "prompt_cache_key")),
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "temperature": 1.0,
    "top_p": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "top_logprobs": 0,
    "service_tier": "default",
}


def response_id_of(turn_id: str) -> str:
    return "resp_" + turn_id.removeprefix("turn_")


def turn_id_of(response_id: str) -> str:
    return "turn_" + response_id.removeprefix("resp_") if response_id.startswith("resp_") else ""


def response_json(turn: Json, options: TurnOptions) -> Json:
    status: str = "in_progress" if turn["status"] == "running" else turn["status"]
    details = None
    if reason := turn["incomplete"]:
        status, details = "incomplete", {"reason": "max_output_tokens" if reason == "length" else reason}
    error = turn["error"]
    return {
        "id": response_id_of(turn["id"]),
        "object": "response",
        "created_at": _seconds(turn["created_at"]),
        "completed_at": _seconds(turn["finished_at"]) if status == "completed" else None,
        "status": status,
        "incomplete_details": details,
        # OpenAI's list of codes is closed, so ours leads the message.
        "error": error and {"code": "server_error", "message": f"{error['code']}: {error['message']}"},
        "model": turn["agent"],
        "instructions": options.get("instructions"),
        "output": _output(turn, options, status) if turn["status"] == "completed" else [],
        "usage": _usage(turn["usage"] or {}) if turn["status"] == "completed" else None,
        "metadata": turn["metadata"] or {},
        **question_field(turn),
        **_DEFAULTS,
        **{name: value for name, value in options["response"].items() if name != "version"},
    }


def reply_id(turn: Json, options: TurnOptions, index: int = 0) -> str:
    """The id of one of the turn's output messages. A stream needs the first before it is stored."""
    return message_id(turn["id"], len(options.get("preamble", ())) + len(turn["input"]) + index)


def reply_texts(turn: Json) -> list[str]:
    """The texts that make up a turn's reply.

    There are several when the agent spoke, ran tools of its own and spoke again.
    """
    said = (text_of(message) for message in turn["output"] or () if message["role"] == "assistant")
    return [text for text in said if text] + asked_texts(turn)


def asked_texts(turn: Json) -> list[str]:
    """A question's options, and what the user is to confirm. These protocols have no other way to put them."""
    options = options_of(turn["question"]["value"]) if turn["question"] else []
    prompts = [text for text in prompts_of(turn.get("approvals", ())) if text in (turn["output_text"] or "")]
    return ["\n".join(f"- {each}" for each in options)] * bool(options) + prompts


def reply_text(turn: Json, as_json: bool) -> str:
    """A turn's reply as one text. For JSON it is only the last text, unless the agent has stopped to ask a question.

    What the agent said before a tool call would spoil the JSON.
    """
    texts = reply_texts(turn)
    return BETWEEN_TEXTS.join(texts[-1:] if as_json and not turn["question"] else texts)


def question_field(turn: Json) -> Json:
    return {"question": turn["question"]} if turn["question"] else {}


def wants_json(options: TurnOptions) -> bool:
    return "response_format" in options.get("params", {})


def message_item(item_id: str, status: str, text: str | None = None) -> Json:
    content = [] if text is None else [text_part(text)]
    return {"id": item_id, "type": "message", "role": "assistant", "status": status, "content": content}


def _output(turn: Json, options: TurnOptions, status: str) -> list[Json]:
    """A response's output items: its message, and the calls that the client is to run.

    Calls of the agent's own tools are left out, or the client would try to run them.
    """
    items, output = [], turn["output"] or []
    if text := reply_text(turn, wants_json(options)):
        items.append(message_item(reply_id(turn, options), status, text))
    if waiting := open_tool_calls(output):
        index = max(index for index, message in enumerate(output) if message["role"] != "tool")
        calls = (call for call in output[index]["tool_calls"] if call["id"] in waiting)
        items += [call_item(reply_id(turn, options, index), call) for call in calls]
    return items


def _usage(usage: Json) -> Json:
    return {
        **{name: usage.get(name, 0) for name in ("input_tokens", "output_tokens", "total_tokens")},
        "input_tokens_details": {"cached_tokens": usage.get("cached_tokens", 0), "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": usage.get("reasoning_tokens", 0)},
    }


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())
