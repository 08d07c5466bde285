"""What a framework remembers of a session, in its own messages, and how that keeps step with the transcript.

A record is {"covers", "last", "messages", "own", "waiting"}. It accounts for the first `covers` messages of the
history, and `last` is the digest of the last of those. Whatever the history has after them, such as a person's
reply or a turn that failed, is news, and is converted. With no record, the whole history is news.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of
from turnlane.core.triggers import is_event
from turnlane.engines import failures, told
from turnlane.engines.prompt.concessions import Concessions, left_out
from turnlane.engines.prompt.fields import for_engine
from turnlane.engines.prompt.plain import NO_REPLY, OPENING, Prompt, plain_prompt
from turnlane.engines.prompt.sequence import INSTRUCTION_ROLES, repair
from turnlane.engines.running import RunningAttempt

Remember = Callable[[list[Message]], Json]

# The tags of messages that are shown to the agent and never recorded begin with this.
UNRECORDED = "note"
_AFTER_NOTES: Message = {"role": "assistant", "content": "[The conversation follows.]"}


class Unreadable(Exception):
    """A record is damaged, or is from a release of the framework that stored its messages differently."""


class QuestionGone(Exception):
    """The agent has changed since it asked, and cannot go on from there. The answer is then an ordinary message."""


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Unreadable from error


class Dialect(Protocol):
    """A framework's messages, as JSON."""

    def from_chat(self, messages: Sequence[Message], tag: str) -> list[Json]:
        """`tag` is the same whenever these messages are converted, for a framework whose messages have ids."""

    def to_chat(self, messages: Sequence[Json]) -> list[Message]: ...


class Entry(NamedTuple):
    # The index in the history at which its turn begins. Windows and concessions go by it.
    at: int
    message: Json


@dataclass(frozen=True, kw_only=True)
class Opening:
    """What a run is given, in this order."""

    system: str
    # Turnlane's notes.
    preface: list[Json]
    history: list[Json]
    input: list[Json]
    so_far: list[Json]
    afterword: list[Json]

    @property
    def messages(self) -> list[Json]:
        return [*self.preface, *self.history, *self.input, *self.so_far, *self.afterword]


class Record:
    def __init__(
        self, run: RunningAttempt, dialect: Dialect, *, trusted: bool = True, may_answer: bool = True
    ) -> None:
        self._run, self._dialect, attempt = run, dialect, run.attempt
        history = self._history = attempt.history
        self._key = f"{attempt.owner} {run.agent.engine}"
        stored = attempt.records.get(self._key, {}) if trusted else {}
        self._stored: Json = stored if _ends_at(history, stored, "covers") else {}
        self.stored_messages: list[Json] = [message for _, message in self._stored.get("messages", ())]
        # Whatever else the engine keeps.
        self.own: Json = self._stored.get("own", {})
        waiting = self._stored.get("waiting", {})
        self._waiting: Json | None = waiting if may_answer and waiting and _stands(waiting, history) else None
        is_answer = attempt.trigger == "message" and all(each["role"] == "user" for each in attempt.input)
        # The question that this turn answers. The run that asked it goes on, and so began in an earlier turn.
        self.answered = self._waiting if is_answer else None
        if attempt.resume and not self.answered:
            raise failures.no_question()
        self.start: int = self.answered["start"] if self.answered else len(history)
        self._raw_input = history[self.start :][: self.answered["inputs"]] if self.answered else attempt.input
        # See `edits`.
        self._edits: list[Json] = [
            *waiting.get("edits", ()),
            *next((each["edits"] for each in reversed(run.draft if trusted else []) if "edits" in each), ()),
        ]
        covers = self._first_of_input = self._stored.get("covers", 0)
        self.entries = [Entry(*each) for each in self._stored.get("messages", ())]
        self._input = self._catch_up(covers)

    @property
    def answer(self) -> object:
        attempt = self._run.attempt
        return attempt.resume[0] if attempt.resume else self._run.turn.text

    @property
    def is_plain(self) -> bool:
        """Whether a model server has refused something, so that it is sent the plain form of the messages."""
        return any(each.kind not in ("start", "exchange", "noted") for each in self._run.concessions)

    def opening(self, transcript: Sequence[Message], earlier: Sequence[Message] = ()) -> Opening:
        """`transcript` is the part of this turn's that the run is to follow, and `earlier` comes before it."""
        run, convert = self._run, self._dialect.from_chat
        # A system message that is stored anywhere in the history counts as instructions.
        pinned = [each for each in run.window if _is_instruction(each)]
        notes = self._plain([*pinned, *run.notes_shown()], instructions=run.instructions)
        preface = [*notes.history, _AFTER_NOTES] if notes.history else []
        if run.agent.context.reducer:
            reduced = [
                each for each in run.history_and_input()[0] if each not in (*pinned, *run.notes_shown())
            ]
            history = self._as_plain(reduced, [run.window_start])
        else:
            history = self.view(self.entries)
        run.shows_record = bool(self.stored_messages)
        so_far = run.so_far([*earlier, *transcript])
        so_far = so_far[: len(so_far) - len(run.afterword)]
        if so_far:
            so_far = self._plain([], self._input, so_far, used_ids=self._call_ids(history)).so_far
        return Opening(
            system=notes.system,
            preface=convert(preface, UNRECORDED),
            history=[each.message for each in history],
            input=convert(self._input, f"{self.start}.input"),
            so_far=convert(so_far, f"{self.start}.calls"),
            afterword=convert(run.afterword, f"{UNRECORDED}.after"),
        )

    def view(self, entries: Iterable[Entry]) -> list[Entry]:
        """Those that are in the window, in a form that the model server accepts."""
        run, gone = self._run, left_out(self._run.concessions)
        shown = [each for each in entries if each.at >= run.window_start and each.at not in gone]
        if not self.is_plain:
            return shown
        chat = repair(self._dialect.to_chat([each.message for each in shown]))[0]
        return self._as_plain(chat, list(dict.fromkeys(each.at for each in shown)))

    def recalled(self) -> dict[int, list[Message]]:
        grouped: dict[int, list[Json]] = {
            index: [] for index, each in enumerate(self._history) if not _is_instruction(each)
        }
        for at, message in self.entries:
            grouped.setdefault(at, []).append(message)
        return {index: self._dialect.to_chat(messages) for index, messages in grouped.items()}

    def edits(self, kept: list[Json]) -> list[Json]:
        """`kept` is the input as the agent has rewritten it. If the run never ends, news has that in its place."""
        raw = [*self._history[self._first_of_input : self.start], *self._raw_input]
        chat = self._dialect.to_chat(kept)
        if list(map(text_of, chat)) == list(map(text_of, self._input)):
            return self._edits
        edit = {"first": self._first_of_input, "count": len(raw), "digest": _digest(raw), "messages": chat}
        return [*(each for each in self._edits if each["first"] < self._first_of_input), edit]

    def after_run(self, opening: Opening, messages: list[Json], own: Json | None = None) -> Remember:
        """`messages` are all that the framework has at the end of the run."""
        if self._waiting and not self.answered:
            return self._after_event(self._waiting)
        unrecorded, shown = [*opening.preface, *opening.afterword], opening.history
        messages = [each for each in messages if each not in unrecorded]
        if messages[: len(shown)] == shown:
            entries = self.entries + [Entry(self.start, each) for each in messages[len(shown) :]]
        else:
            entries = self.placed(messages)
        for first, end in (self.answered or {}).get("missed", ()):
            chat = self._plain(self._news(first, end), concessions=frozenset()).history
            entries = entries + self._as_entries(chat, [first])
        kept: Json = {"messages": [[at, message] for at, message in entries], "own": own or {}}
        return lambda history: self._with(kept | _end_of(history, "covers"))

    def at_question(self, question: Json, **more: object) -> Remember:
        """The run is not over, so the messages stay as they were. `more` comes back in `answered`."""
        waiting = {"start": self.start, "inputs": len(self._raw_input), "edits": self._edits}
        waiting |= {"id": question["id"], "missed": (self.answered or {}).get("missed", []), **more}
        return lambda history: self._with(self._stored | {"waiting": waiting | _end_of(history, "end")})

    def placed(self, messages: Sequence[Json]) -> list[Entry]:
        """For messages that the framework has rewritten. A new one belongs to the turn of the next that is known."""
        places = {ascii(message): at for at, message in (*self.view(self.entries), *self.entries)}
        entries, at = [], self.start
        for message in reversed(messages):
            at = min(at, places.get(ascii(message), at))
            entries.append(Entry(at, message))
        return entries[::-1]

    def _after_event(self, waiting: Json) -> Remember:
        """A reminder must not take the question away. The agent is told of it once the run that asked has ended."""

        def remember(history: list[Message]) -> Json:
            missed = [*waiting["missed"], [len(self._history), len(history)]]
            return self._with(
                self._stored | {"waiting": waiting | {"missed": missed} | _end_of(history, "end")}
            )

        return remember

    def _with(self, record: Json) -> Json:
        return self._run.attempt.records | {self._key: record}

    def _catch_up(self, covers: int) -> list[Message]:
        """Add the news to the entries. Returns the input, with any message that was left unanswered before it."""
        history, run = self._history, self._run
        news, new = repair(self._news(covers, self.start), told.as_told(self._raw_input, run.may_be_silent))
        used_ids = self._call_ids(self.entries) if any(each["role"] == "tool" for each in news) else ()
        prompt = self._plain(news, new, concessions=frozenset(), used_ids=used_ids)
        earlier, new = prompt.history, prompt.input
        if len(new) > 1 and new[0]["content"] == NO_REPLY:
            earlier, new = [*earlier, new[0]], new[1:]
        if self.entries and earlier and earlier[0]["content"] == OPENING:
            earlier = earlier[1:]
        asks = [_is_from_user(each) for each in history[covers : self.start]]
        starts = [covers + at for at, each in enumerate(asks) if each and not (at and asks[at - 1])]
        self._first_of_input = starts[-1] if asks and asks[-1] else self.start
        first = next((at for at in range(covers, self.start) if not _is_instruction(history[at])), covers)
        begins_otherwise = not starts or starts[0] != first
        self.entries += self._as_entries(earlier, [first, *starts] if begins_otherwise else starts)
        return new

    def _news(self, first: int, end: int) -> list[Message]:
        news = list(self._history[first:end])
        for edit in sorted({each["first"]: each for each in self._edits}.values(), key=lambda e: -e["first"]):
            span = slice(edit["first"] - first, edit["first"] - first + edit["count"])
            if span.start >= 0 and _digest(news[span]) == edit["digest"]:
                news[span] = edit["messages"]
        said = (each for each in news if not _is_instruction(each))
        return told.history_as_told(for_engine(self._run.agent.engine, said))

    def _as_plain(self, chat: list[Message], starts: list[int]) -> list[Entry]:
        prompt = self._plain(chat)
        messages = [{"role": "system", "content": prompt.system}] * bool(prompt.system) + prompt.history
        if messages and messages[-1]["role"] in ("user", "tool"):
            messages.append({"role": "assistant", "content": NO_REPLY})
        return self._as_entries(messages, starts)

    def _as_entries(self, chat: Sequence[Message], starts: list[int]) -> list[Entry]:
        """Each user message begins an exchange, and `starts` are the indexes at which those began."""
        exchanges: list[list[Message]] = []
        for message in chat:
            if not exchanges or (message["role"] == "user" and exchanges[-1][-1]["role"] != "system"):
                exchanges.append([])
            exchanges[-1].append(message)
        places = [starts[min(number, len(starts) - 1)] for number in range(len(exchanges))]
        return [
            Entry(at, message)
            for number, (at, exchange) in enumerate(zip(places, exchanges, strict=True))
            for message in self._dialect.from_chat(exchange, f"{at}.{number}")
        ]

    def _call_ids(self, entries: Sequence[Entry]) -> set[str]:
        chat = self._dialect.to_chat([each.message for each in entries])
        return {call["id"] for message in chat for call in message.get("tool_calls") or ()}

    def _plain(
        self,
        history: Sequence[Message],
        new: Sequence[Message] = (),
        so_far: Sequence[Message] = (),
        *,
        instructions: str | None = None,
        concessions: Concessions | None = None,
        used_ids: Iterable[str] = (),
    ) -> Prompt:
        run, parts = self._run, (history, new, so_far)
        given_up = run.concessions if concessions is None else concessions
        return plain_prompt(run.agent.engine, instructions, parts, run.authors(), given_up, set(used_ids))


def _is_instruction(message: Message) -> bool:
    return message["role"] in INSTRUCTION_ROLES and not is_event(message)


def _is_from_user(message: Message) -> bool:
    return message["role"] == "user" or is_event(message)


def _stands(waiting: Json, history: Sequence[Message]) -> bool:
    """A question is no longer open once somebody else has spoken, as a person who took over has."""
    return _ends_at(history, waiting, "end") and all(map(_is_instruction, history[waiting["end"] :]))


def _end_of(history: Sequence[Message], name: str) -> Json:
    return {name: len(history), "last": _digest(history[-1:])}


def _ends_at(history: Sequence[Message], mark: Json, name: str) -> bool:
    end = mark.get(name, 0)
    return not end or (end <= len(history) and _digest(history[end - 1 : end]) == mark["last"])


def _digest(messages: Sequence[Message]) -> str:
    said = ascii([(each["role"], text_of(each)) for each in messages])
    return hashlib.blake2b(said.encode(), digest_size=8).hexdigest()
