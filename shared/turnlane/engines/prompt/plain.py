"""The one function between stored messages and a model server. It is pure, and changes none of them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, as_parts, text_of
from turnlane.engines.prompt.concessions import SYSTEM_AS_USER, Concession, Concessions
from turnlane.engines.prompt.content import Authors, Simplifier
from turnlane.engines.prompt.sequence import INSTRUCTION_ROLES

# Many chat templates want a user to begin, and an assistant to speak after each result.
OPENING = "[The conversation begins.]"
NO_REPLY = "[No reply was given.]"
EMPTY_INPUT = "[An empty message.]"


class Prompt(NamedTuple):
    """A prompt in parts, which frameworks take separately.

    If messages of two parts have been joined into one, that is in the later part.
    """

    system: str
    history: list[Message]
    input: list[Message]
    so_far: list[Message]
    # The codes of `prompt_changes`.
    changes: set[str]

    @property
    def messages(self) -> list[Message]:
        first = [{"role": "system", "content": self.system}] if self.system else []
        return [*first, *self.history, *self.input, *self.so_far]


def plain_prompt(
    engine: str,
    instructions: str | None,
    parts: tuple[Sequence[Message], Sequence[Message], Sequence[Message]],
    authors: Authors,
    concessions: Concessions,
    used_ids: Collection[str] = (),
) -> Prompt:
    """Build the prompt from `parts`: the history, the input and what follows it, each as `repair` leaves it.

    `used_ids` are the ids of calls that will be sent before these.

    `used_ids` are those of calls that will be sent before these.
    """
    simplifier = Simplifier(engine, authors, concessions, used_ids)
    system = [instructions] if instructions and instructions.strip() else []
    placed: list[tuple[int, Message]] = []
    for place, part in enumerate(parts):
        before = len(placed)
        for stored in part:
            if (message := simplifier.simplify(stored, earlier=place == 0, is_input=place == 1)) is None:
                continue
            if message["role"] not in INSTRUCTION_ROLES:
                placed.append((place, message))
            elif place == 0:
                system.append(text_of(message))
            else:
                # A system message in the input is what the model must answer, so it stays last, as a user message.
                placed.append((place, {"role": "user", "content": message["content"]}))
        if place == 1 and part and len(placed) == before:
            placed.append((place, {"role": "user", "content": EMPTY_INPUT}))
    if system and Concession("form", SYSTEM_AS_USER) in concessions:
        simplifier.changes.add("system_as_user")
        placed.insert(0, (0, {"role": "user", "content": "\n\n".join(system)}))
        system = []
    history, new, so_far = _taking_turns(placed)
    return Prompt("\n\n".join(system), history, new, so_far, simplifier.changes)


def _taking_turns(placed: list[tuple[int, Message]]) -> list[list[Message]]:
    """Join neighbours of one role and fill in missing turns, so that the user and the assistant alternate."""
    parts: list[list[Message]] = [[], [], []]
    last, neighbours = None, list[Message]()
    for index, (place, message) in enumerate(placed):
        role = message["role"]
        neighbours.append(message)
        if role != "tool" and index + 1 < len(placed) and placed[index + 1][1]["role"] == role:
            continue
        if last is None and role != "user":
            parts[place].append({"role": "user", "content": OPENING})
        elif last == "tool" and role == "user":
            parts[place].append({"role": "assistant", "content": NO_REPLY})
        parts[place].append(_joined(neighbours) if len(neighbours) > 1 else message)
        last, neighbours = role, []
    return parts


def _joined(messages: list[Message]) -> Message:
    """Join messages of one role into one.

    Only the last can have calls, so its fields are the ones that a provider may need.
    """
    joined, parts = dict(messages[-1]), list[Json]()
    several_speakers = len({message.get("name") for message in messages}) > 1
    for message in messages:
        if several_speakers and "name" in message:
            joined.pop("name", None)
            parts.append({"type": "text", "text": f"[{message['name']}]"})
        if content := message["content"]:
            parts += as_parts(content)
    all_text = not any(isinstance(message["content"], list) for message in messages)
    return joined | {"content": "\n\n".join(part["text"] for part in parts) if all_text else parts}
