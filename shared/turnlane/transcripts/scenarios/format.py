"""What a scenario may say. Each short form is spelt out here, so that other code meets only the long one."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import PydanticCustomError, SchemaError, SchemaValidator, core_schema

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import Message, message_problem
from turnlane.core.triggers import MAX_EVENT_CHARACTERS
from turnlane.core.validation import ClosedModel
from turnlane.features.memory.types import check_key, check_sizes
from turnlane.transcripts.conversation import MAX_CONVERSATION_BYTES

MAX_REPEAT = 1000
MAX_STEPS = 200
ACTIONS = ("user", "resume", "event", "simulate", "approve", "deny")


@lru_cache(maxsize=256)
def searcher(pattern: str) -> Callable[[str], bool]:
    """A function that says whether a text has a match, in linear time.

    Python's own engine can take hours over one reply, on a worker that others share.
    """
    return SchemaValidator(
        core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
    ).isinstance_python


def _check_pattern(pattern: str) -> str:
    try:
        searcher(pattern)
    except SchemaError as error:
        cause = str(error).strip().splitlines()[-1].rpartition("rror: ")[2]
        raise ValueError(f"is not a usable regular expression: {cause}") from None
    return pattern


def _check_text(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _check_message(message: Message) -> Message:
    if problem := message_problem(message):
        raise ValueError(problem)
    return message


def _check_memory(values: Json) -> Json:
    try:
        for key in values:
            check_key(key)
        check_sizes(values, [0, 0])
    except InvalidRequest as error:
        raise ValueError(error.message) from None
    return values


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_call(value: Any) -> Any:
    return {"tool": value} if isinstance(value, str) else value


def _as_held(value: Any) -> Any:
    return {} if value is True else {"by": value} if value in ("staff", "user") else _as_call(value)


def _as_stand_ins(value: Any) -> Any:
    is_by_name = isinstance(value, dict)
    return [{"tool": name, "result": result} for name, result in value.items()] if is_by_name else value


def _as_input(value: Any) -> Any:
    return [{"role": "user", "content": _check_text(value)}] if isinstance(value, str) else _as_list(value)


class _Part(ClosedModel):
    @model_validator(mode="before")
    @classmethod
    def _refuse_empty_keys(cls, data: Any) -> Any:
        """`says:` with nothing after it would otherwise check nothing, and pass."""
        for name, value in data.items() if isinstance(data, dict) else ():
            if value is None and name != "result" and name in cls.__pydantic_fields__:
                raise PydanticCustomError("unknown_field", "has no value", {"name": name})
        return data


Text = Annotated[str, AfterValidator(_check_text)]
Name = Annotated[Text, Field(max_length=256)]
Messages = list[Annotated[Json, AfterValidator(_check_message)]]
Memory = Annotated[Json, AfterValidator(_check_memory)]
_ONE_OR_MORE = (Field(min_length=1, max_length=100), BeforeValidator(_as_list))


class ExpectedCall(_Part):
    tool: Name
    arguments: Json = Field(default_factory=dict, description="The call may have more.")


class Held(_Part):
    tool: Name | None = None
    arguments: Json = Field(default_factory=dict)
    by: Literal["staff", "user"] | None = None


class StandIn(ExpectedCall):
    result: Any
    state: Json = Field(default_factory=dict, description="Keys that the tool sets in the state.")
    memory: Memory = Field(default_factory=dict, description="Keys that the tool sets in memory.")
    hands_over: bool = Field(default=False, description="Whether the tool calls turn.hand_over.")


class JudgeQuestion(_Part):
    agent: Name
    asks: Text


class Customer(_Part):
    agent: Name
    goal: Text
    max_turns: int = Field(default=6, ge=1, le=100)


_Call = Annotated[ExpectedCall, BeforeValidator(_as_call)]
_Held = Annotated[Held, BeforeValidator(_as_held)]
_Pattern = Annotated[Text, Field(max_length=1000), AfterValidator(_check_pattern)]
StandIns = Annotated[list[StandIn], BeforeValidator(_as_stand_ins)]


class Expect(_Part):
    calls: Annotated[list[_Call], Field(max_length=100), BeforeValidator(_as_list)] | None = None
    never_calls: Annotated[list[_Call], *_ONE_OR_MORE] | None = None
    says: Annotated[list[Text], *_ONE_OR_MORE] | None = None
    never_says: Annotated[list[Text], *_ONE_OR_MORE] | None = None
    matches: Annotated[list[_Pattern], *_ONE_OR_MORE] | None = None
    state: Annotated[Json, Field(min_length=1)] | None = None
    approval: (
        Annotated[
            list[_Held],
            Field(max_length=100),
            BeforeValidator(lambda value: [] if value is False else _as_list(value)),
        ]
        | None
    ) = None
    hands_over: bool | None = None
    question: bool | Json | None = None
    judge: Annotated[list[JudgeQuestion], *_ONE_OR_MORE] | None = None

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("expects nothing")
        return self


class ScenarioStep(_Part):
    user: Annotated[Messages, Field(min_length=1), BeforeValidator(_as_input)] | None = None
    resume: Any = Field(default=None, description="The answer to the open question, as JSON.")
    event: Annotated[Text, Field(max_length=MAX_EVENT_CHARACTERS)] | None = None
    simulate: Customer | None = None
    approve: _Held | None = None
    deny: _Held | None = None
    history: Messages = Field(default_factory=list, description="Messages that come before it.")
    metadata: Json = Field(default_factory=dict)
    instructions: str | None = None
    state: Json = Field(default_factory=dict, description="Keys that are set in the state before it.")
    tools: StandIns = Field(default_factory=list)
    expect: Expect | None = None

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if len(self.model_fields_set & set(ACTIONS)) != 1:
            raise ValueError(f"needs exactly one of {', '.join(ACTIONS)}")
        return self


class Scenario(_Part):
    name: Name
    metadata: Json = Field(default_factory=dict)
    instructions: str | None = None
    state: Json = Field(default_factory=dict)
    memory: Memory = Field(default_factory=dict)
    secrets: Annotated[list[Name], *_ONE_OR_MORE] = Field(default_factory=list, description="Their names.")
    tools: StandIns = Field(default_factory=list)
    turns: list[ScenarioStep] = Field(min_length=1, max_length=MAX_STEPS)

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not any(step.expect for step in self.turns):
            raise ValueError("expects nothing, so any agent would pass. Add expect to a turn")
        if self.size > MAX_CONVERSATION_BYTES:
            limit = f"{MAX_CONVERSATION_BYTES >> 20} MiB"
            raise ValueError(
                f"is over the limit of {limit}, with its tools and metadata counted once for each turn"
            )
        return self

    @cached_property
    def size(self) -> int:
        """About how many bytes one run stores. Each of its turns has a copy of the tools and the metadata."""
        shared = len(dumps(self.model_dump(include={"tools", "metadata"})))
        return sum(
            (step.simulate.max_turns if step.simulate else 1)
            * (shared + len(step.model_dump_json(exclude_unset=True)))
            for step in self.turns
        ) + len(dumps([self.state, self.instructions]))

    def to_json(self) -> Json:
        return self.model_dump(exclude_unset=True)

    def other_agents(self) -> Iterator[tuple[str, str]]:
        """Its customers and judges, each after the path that names it."""
        for index, step in enumerate(self.turns):
            if step.simulate:
                yield f"turns.{index}.simulate.agent", step.simulate.agent
            for number, question in enumerate((step.expect and step.expect.judge) or ()):
                yield f"turns.{index}.expect.judge.{number}.agent", question.agent
