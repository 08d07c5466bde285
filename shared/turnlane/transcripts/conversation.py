"""A recorded conversation, and how it divides into turns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of
from turnlane.core.triggers import is_event

# Marks a line that Turnlane wrote. Its messages are read back exactly as they stand.
FORMAT = "turnlane/1"
# The same with `stored`. A large session takes several such lines.
WHOLE_FORMAT = "turnlane/2"
# With its envelope, one conversation has to fit in a request body of 20 MiB.
MAX_CONVERSATION_BYTES = 16 * 2**20
# For an import of either format. It is above the largest row or file that can be stored.
MAX_LINE_BYTES = 512 * 2**20
SYSTEM_ROLES = ("system", "developer")


@dataclass(kw_only=True)
class Conversation:
    id: str
    messages: list[Message]
    # Chat-completions definitions of the tools that the recorded model was offered.
    tools: list[Json] = field(default_factory=list)
    metadata: Json = field(default_factory=dict)
    state: Json = field(default_factory=dict)
    agent: str | None = None
    instructions: str | None = None
    scope: str = ""
    # The memory of its scope.
    memory: Json = field(default_factory=dict)
    # What its agents' frameworks remember besides the messages.
    records: Json = field(default_factory=dict)
    # All else that the session had. See features/transfers/lines.py.
    stored: Json = field(default_factory=dict)

    @property
    def turn_count(self) -> int:
        return sum(message["role"] == "user" for message in self.messages)

    def to_dict(self) -> Json:
        given = {name: value for name, value in vars(self).items() if value}
        return {
            "id": self.id,
            "messages": self.messages,
            **given,
            "format": WHOLE_FORMAT if self.stored else FORMAT,
        }


def check_one_memory(conversations: Iterable[Conversation]) -> None:
    """Refuse to put the memories of several scopes into one, where each customer would see the others'."""
    scopes = {conversation.scope for conversation in conversations if conversation.memory}
    if len(scopes) > 1:
        raise InvalidRequest(
            f"These conversations have the memories of {len(scopes)} scopes, which one scope would merge. "
            "Import each into its own, as `turnlane import` does without --scope.",
            param="conversations",
        )


@dataclass(frozen=True)
class RecordedTurn:
    input: Message
    # Everything between this user message and the next.
    output: list[Message]

    @property
    def reply(self) -> list[Message]:
        """The output up to its first event. An event, and what answered it, are no part of the reply before it."""
        return list(takewhile(lambda message: not is_event(message), self.output))

    @property
    def is_answered(self) -> bool:
        return any(
            each["role"] == "assistant" and (each.get("tool_calls") or text_of(each)) for each in self.reply
        )


@dataclass(frozen=True, kw_only=True)
class GivenTurn:
    """A turn of a stored session, which also knows what its agent was given."""

    # What came into the history after the turn before it.
    history: list[Message]
    input: list[Message]
    output: list[Message]
    # Its calls with their results, as in `AttemptInput.recorded_tools`.
    tools: list[Json]
    metadata: Json = field(default_factory=dict)
    # What it did that its messages do not show, in the form of calls.
    acts: list[Json] = field(default_factory=list)
    agent_version: str | None = None
    # It answered a question that the turn before it did not leave open by itself.
    answers_other_question: bool = False
    # See core.turn_options.
    options: Json = field(default_factory=dict)
    state_before: Json = field(default_factory=dict)
    # As the turn before it left the state.
    state_after_last: Json = field(default_factory=dict)


# The names of a turn's acts.
HAND_OVER, ASK = "turn.hand_over", "turn.ask"


def find_act(acts: Sequence[Json], name: str) -> Json | None:
    return next((act for act in acts if act["name"] == name), None)


def split_turns(messages: Sequence[Message]) -> tuple[list[Message], list[RecordedTurn]]:
    """What comes before the first user message, and a turn for each user message."""
    edges = [index for index, message in enumerate(messages) if message["role"] == "user"] + [len(messages)]
    turns = [RecordedTurn(messages[start], list(messages[start + 1 : end])) for start, end in pairwise(edges)]
    return list(messages[: edges[0]]), turns
