"""ChatGPT's data export: a tree of messages, of which one branch is live."""

from collections import Counter
from typing import Any

from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import Message
from turnlane.transcripts.fields import leave_out
from turnlane.transcripts.layouts.branches import path_to
from turnlane.transcripts.messages.content_blocks import tool_call
from turnlane.transcripts.problems import REASONING, BadRecord

_TEXT_FIELDS = ("text", "result", "user_profile", "user_instructions", "model_set_context")


def live_messages(record: Json, notes: Counter[str]) -> list[Message]:
    nodes = {key: node for key, node in record["mapping"].items() if isinstance(node, dict)}
    leave_out({"mapping": [node for key, node in record["mapping"].items() if key not in nodes]}, notes)
    branch = _live_branch(nodes, record.get("current_node"))
    if others := sum(bool(node.get("message")) for key, node in nodes.items() if key not in branch):
        notes["messages on abandoned branches were left out"] += others
    messages: list[Message] = []
    for key in branch:
        own_id = " id" if nodes[key].get("id") == key else ""
        _leave_out_all_but(nodes[key], f"message parent children{own_id}", notes)
        if not (message := _message(_object(nodes[key].get("message")), notes)):
            continue
        # A browser call is answered by several nodes, and a call can have only one result.
        if message["role"] == "tool" and messages and messages[-1]["role"] == "tool":
            messages[-1]["content"] += "\n\n" + message["content"]
        else:
            messages.append(message)
    return messages


def _live_branch(nodes: dict[str, Json], current: Any) -> dict[str, None]:
    """Node ids from the root to the last message."""
    if current is None:
        parents = {str(node.get("parent")) for node in nodes.values()}
        if len(leaves := [key for key in nodes if key not in parents]) != 1:
            raise BadRecord('it has no "current_node" to say which branch is live')
        current = leaves[0]
    branch = path_to(current, {key: node.get("parent") for key, node in nodes.items()})
    if not branch or nodes[branch[0]].get("parent") is not None:
        raise BadRecord('its live branch leads to a node that is not in "mapping"')
    return dict.fromkeys(branch)


def _message(node: Json, notes: Counter[str]) -> Message | None:
    role = _object(node.get("author")).get("role")
    content, metadata = _object(node.get("content")), _object(node.get("metadata"))
    if content.get("content_type") in ("thoughts", "reasoning_recap"):
        notes[REASONING] += 1
        return None
    _leave_out_all_but(node, "author content recipient", notes)
    _leave_out_all_but(_object(node.get("author")), "role", notes)
    text = _text(content, notes)
    hidden = metadata.get("is_visually_hidden_from_conversation") or metadata.get("is_user_system_message")
    if role == "user" and (hidden or content.get("content_type") == "user_editable_context"):
        notes["hidden instructions in the user's role became system messages"] += 1
        role = "system"
    if role == "assistant" and (tool := node.get("recipient")) not in (None, "all"):
        # Model servers refuse a dot in a tool's name, as in "dalle.text2im".
        call = tool_call(None, str(tool).replace(".", "_"), dumps({"input": text}))
        return {"role": role, "content": None, "tool_calls": [call]}
    return {"role": role, "content": text} if text or role in ("user", "tool") else None


def _text(content: Json, notes: Counter[str]) -> str:
    parts = content.get("parts")
    read = "parts" if isinstance(parts, list) else " ".join(_TEXT_FIELDS)
    _leave_out_all_but(content, f"content_type {read}", notes)
    if not isinstance(parts, list):
        return "\n".join(text for name in _TEXT_FIELDS if isinstance(text := content.get(name), str) and text)
    for part in parts:
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            _leave_out_all_but(part, "text content_type", notes)
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if attachments := sum(not isinstance(text, str) for text in texts):
        notes["attachments, which the export only points to, were left out"] += attachments
    return "\n".join(text for text in texts if isinstance(text, str))


def _leave_out_all_but(fields: Json, read: str, notes: Counter[str]) -> None:
    others = {name: value for name, value in fields.items() if name not in read.split()}
    leave_out(others, notes, "values of the message field")


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
