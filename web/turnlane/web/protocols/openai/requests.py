"""What the OpenAI-compatible routes accept. Whatever cannot be honoured is refused by name."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, model_validator

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order
from turnlane.core.validation import ClosedModel, first_problem

Model = TypeVar("Model", bound=BaseModel)

MAX_ITEMS = 10_000
# Any other asks for what is sent anyway, or for more about a kind of item that is never sent.
_NOT_INCLUDABLE = "message.output_text.logprobs"
_UNSUPPORTED = (
    *("access_programs", "background_options", "context_management", "image", "max_tool_calls", "moderation"),
    *("prompt", "storage_routing"),
)

Labels = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]], Field(max_length=16)
]
Items = Annotated[list[Json], Field(max_length=MAX_ITEMS)]


def unsupported(param: str, advice: str = "Leave it out.") -> InvalidRequest:
    return InvalidRequest(
        f"{param} is not supported by Turnlane. {advice}", code="unsupported_parameter", param=param
    )


def read(model: type[Model], data: object, param: str) -> Model:
    """Validate the part of a request at `param`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        path, problem = first_problem(error)
        param = f"{param}.{path}" if path else param
        raise InvalidRequest(f"{param} {problem}", param=param) from None


def check_include(include: list[str]) -> None:
    if _NOT_INCLUDABLE in include:
        raise unsupported("include", f"It cannot hold {_NOT_INCLUDABLE}.")


class Fields(ClosedModel):
    """As at OpenAI, null is the same as absent."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {name: value for name, value in data.items() if value is not None}


class FunctionTool(Fields):
    type: Literal["function"]
    name: str = Field(pattern=r"^[a-zA-Z0-9_.-]{1,128}$")
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    defer_loading: Literal[False] = Field(default=False, exclude=True)


class SchemaFormat(Fields):
    type: Literal["json_schema"]
    name: str
    schema_: Json = Field(alias="schema")
    description: str | None = None
    strict: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        """The inherited check knows no aliases. Pydantic's own still refuses unknown fields."""
        return data


class TextSettings(Fields):
    format: Json = Field(default={"type": "text"})
    verbosity: Literal["low", "medium", "high"] | None = None


class ReasoningSettings(Fields):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    summary: Literal["auto"] | None = None


class StreamSettings(Fields):
    include_obfuscation: bool = False


class NewResponse(Fields):
    model: str = Field(description="The name of an agent.")
    input: Annotated[
        Any, WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "object"}}]})
    ] = Field(default=[])
    conversation: Annotated[Any, WithJsonSchema({"type": ["string", "object"]})] = None
    previous_response_id: str | None = None
    instructions: str | None = None
    background: bool = False
    stream: bool = False
    stream_options: StreamSettings | None = None
    store: bool = True
    metadata: Labels = Field(default={})
    tools: list[Json] = Field(default=[], max_length=512)
    tool_choice: Annotated[Any, WithJsonSchema({"type": ["string", "object"]})] = None
    parallel_tool_calls: bool | None = None
    text: TextSettings = Field(default_factory=TextSettings)
    reasoning: ReasoningSettings | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    max_output_tokens: int | None = Field(default=None, ge=1, le=2**31 - 1)
    top_logprobs: Literal[0] = 0
    truncation: Literal["auto", "disabled"] = "auto"
    service_tier: Literal["auto", "default", "flex", "scale", "priority"] = "auto"
    include: list[str] = Field(default=[])
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = Field(default=None, exclude=True)
    prompt_cache_options: Json | None = Field(default=None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, data: Any) -> Any:
        for name in _UNSUPPORTED:
            if isinstance(data, dict) and data.get(name) is not None:
                raise unsupported(name)
        return data


class NewConversation(Fields):
    items: Items = Field(default=[])
    metadata: Labels = Field(default={})


class ConversationUpdate(Fields):
    metadata: Labels = Field(default={})


class NewItems(Fields):
    items: Items = Field(min_length=1)


class Including(ClosedModel):
    model_config = ConfigDict(strict=False)

    @model_validator(mode="before")
    @classmethod
    def _take_include(cls, data: Any) -> Any:
        check_include([data[name] for name in ("include", "include[]") if name in data])
        return {name: value for name, value in data.items() if name not in ("include", "include[]")}


class Retrieval(Including):
    stream: bool = False
    starting_after: int | None = Field(default=None, ge=0, description="The last sequence_number received.")
    include_obfuscation: Literal["false"] = "false"


class ItemPage(Including):
    limit: int = Field(default=20, ge=1, le=100)
    after: str | None = None
    order: Order = "desc"
