"""How /openapi.json describes a message. Nothing is checked against it: see `message_problem`."""

from typing import Annotated, Any

from pydantic import GetPydanticSchema, TypeAdapter, WithJsonSchema
from typing_extensions import TypeAliasType

from turnlane.core.jsonio import Json
from turnlane.core.messages import ROLES

_TEXT = {"type": "string"}


def _open_object(required: Json, optional: Json | None = None) -> Json:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": [*required], "additionalProperties": True}


_PART = _open_object({"type": _TEXT})
_CALL = _open_object({"id": _TEXT, "function": _open_object({"name": _TEXT, "arguments": _TEXT})})
_MESSAGE = _open_object(
    {"role": {"type": "string", "enum": [*ROLES]}},
    {
        "content": {"anyOf": [_TEXT, {"type": "array", "items": _PART}, {"type": "null"}]},
        "tool_calls": {"anyOf": [{"type": "array", "items": _CALL}, {"type": "null"}]},
    },
) | {
    "description": "In OpenAI's chat format. A tool's result also has a tool_call_id. Other fields are kept."
}

Message = TypeAliasType("Message", Annotated[Json, WithJsonSchema(_MESSAGE)])


def described_as(shape: Any) -> GetPydanticSchema:
    """Describe a field as `shape` in /openapi.json only. Its route checks it by itself, with clearer errors."""
    return GetPydanticSchema(
        get_pydantic_json_schema=lambda _, describe: describe(TypeAdapter(shape).core_schema)
    )
