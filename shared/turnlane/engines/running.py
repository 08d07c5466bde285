"""The contract of an engine, and one attempt while it runs: what its engine reads, and what it has done."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from turnlane.config.agents import Agent
from turnlane.core import rewrites
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.messages import Message, are_plain
from turnlane.core.step import SavedStep
from turnlane.engines import failures, told
from turnlane.engines.prompt import memory, notes
from turnlane.engines.prompt.concessions import (
    Concessions,
    first_index,
    keys_of,
    left_out,
    shortened,
    text_limits,
)
from turnlane.engines.prompt.fields import authorship_key, for_engine, has_author
from turnlane.engines.prompt.places import Places
from turnlane.engines.prompt.plain import Prompt, plain_prompt
from turnlane.engines.prompt.sequence import count_instructions, repair, tool_result
from turnlane.engines.tools.answering import with_shown_names
from turnlane.engines.tools.calling import Calling
from turnlane.engines.tools.holding import AWAITED, TurnOver
from turnlane.engines.tools.rules import Rules
from turnlane.engines.tools.toolbox import Toolbox
from turnlane.engines.turn import ReplayedTurn, RunningTurn
from turnlane.runtime.attempt import AttemptHooks, AttemptInput
from turnlane.runtime.events import Restart, Text
from turnlane.runtime.file_marks import FileMarks

MAX_REPLY_CHARACTERS = 20 * 2**20


class Reply(NamedTuple):
    """The messages that follow the attempt's transcript."""

    messages: list[Message]
    incomplete: str | None = None
    # The value of an output that has a type.
    output_json: Any = None
    # {"id", "value"}, if the agent stopped to ask.
    question: Json | None = None
    # What the engine is to remember of the session, given the history as it will then be.
    records: Callable[[list[Message]], Json] | None = None


class Engine:
    """Makes replies, on many threads at once.

    It needs six things of `run`: `prompt`, `stream`, `begin_request` and `end_request` around a model call,
    `engines.tools.gate` for a tool call that it has added to `run.transcript`, `turn.step`, and `check_cancelled`.
    It returns the rest of the reply, or raises.
    """

    # Whether a later attempt runs the agent's code from its start, rather than going on from the transcript.
    starts_over = False
    # Whether it sends `run.prompt()` to a model, so that a plainer one may get past a refusal.
    takes_prompt = False

    def __call__(self, run: "RunningAttempt", /) -> Reply:
        raise NotImplementedError

    def own_tool_names(self) -> Collection[str] | None:
        """The names of tools that the agents file does not list. None if they cannot be known before a turn."""
        return ()

    def recall(self, run: "RunningAttempt") -> Mapping[int, list[Message]] | None:
        """Return what the agent remembers of each message, by its index, or None if that is just the history."""
        return None


class RunningAttempt(Calling):
    turn: RunningTurn

    def __init__(
        self,
        name: str,
        agent: Agent,
        engine: Engine,
        toolbox: Toolbox,
        rules: Rules,
        attempt: AttemptInput,
        hooks: AttemptHooks,
    ) -> None:
        # A fallback that has no record is not shown what the session's own agent has redacted.
        holders = () if agent.keeps_record else (attempt.records, *attempt.draft)
        self._rewrites = rewrites.of_agent(attempt.owner, *holders)
        if self._rewrites:
            said, end = (
                rewrites.applied(self._rewrites, [*attempt.history, *attempt.input]),
                len(attempt.history),
            )
            attempt = replace(attempt, history=said[:end], input=said[end:])
        super().__init__(name, agent, toolbox, rules, attempt, hooks)
        self.instructions = agent.instructions if attempt.instructions is None else attempt.instructions
        if attempt.added_instructions:
            self.instructions = "\n\n".join(filter(None, (self.instructions, attempt.added_instructions)))
        self._engine, self.own_tool_names = engine, engine.own_tool_names
        self._recalled: Mapping[int, list[Message]] | None = None
        # Whether the model is sent a framework's own messages, and not their plain form.
        self.shows_record = False
        self.files = FileMarks(attempt.files)
        self.draft = list(self.files.put_back(attempt.draft))
        self.window = attempt.history
        self.window_start = 0
        # What is left out of the prompt, or rewritten, so that the model server accepts it.
        self.concessions = memory.recall(agent, attempt)
        # How long the attempt has waited for its summariser.
        self.summary_seconds = 0.0
        took_over = any(step.agent != name for step in attempt.steps)
        self._inherited = len(self.transcript.all()) if took_over else 0
        # The JSON Schema that the reply must fit.
        self.output_schema: Json | None = None
        # Shown to the agent last, and never stored: a reply that did not fit, and the request to repair it.
        self.afterword: list[Message] = []
        self._repaired: tuple[list[Message], list[Message]] | None = None
        self._authors: dict[Hashable, bool] | None = None
        self.places = Places()
        self._requested = False
        self._streamed = 0
        self._message_ended = False
        # The end of the streamed text, while it may be the beginning of a secret.
        self._unsent = ""
        self.may_be_silent = attempt.trigger in ("event", "schedule")
        # The scope's memory and the hidden calls, as the model is shown them.
        self.remembered: list[Message] = []
        self.turn = (ReplayedTurn if attempt.first_ids else RunningTurn)(self, self)

    def go_on_from(self, earlier: "RunningAttempt") -> None:
        """Take over what an earlier try within the same attempt has streamed, asked for and given up."""
        self._requested, self._streamed, self._tools = earlier._requested, earlier._streamed, earlier._tools
        self.concessions, self.summary_seconds = earlier.concessions, earlier.summary_seconds
        self._inherited = earlier._inherited
        self.end_message()

    def show(self, window: Sequence[Message], start: int = 0) -> None:
        """Let the engine see `window` in place of the whole history."""
        self.window, self.window_start = window, start
        self._repaired = self._authors = None
        self.turn._history = self.turn._messages = None

    def recalled(self, index: int) -> list[Message]:
        """A message of the history as the agent remembers it, so that a summary has nothing that it redacted."""
        if self._recalled is None:
            self._recalled = self._engine.recall(self) or {}
        return self._recalled.get(index, [self.attempt.history[index]])

    def keep_draft(self, kept: int, entries: list[Json]) -> None:
        entries = self.secrets.hide_in(entries)
        self.draft[kept:] = entries
        self.hooks.keep_draft(kept, self.files.take_out(entries))

    def history_and_input(self) -> tuple[list[Message], list[Message]]:
        """Return the history and the input as an agent's own code sees them.

        The messages are shared with the history cache, and must not be changed.
        """
        if self._repaired is None:
            new = told.as_told(self.attempt.input, self.may_be_silent)
            if are_plain(self.window):
                history, new = list(self.window), repair([], new)[1]
            else:
                history, new = repair(told.history_as_told(for_engine(self.agent.engine, self.window)), new)
            if self.remembered:
                place = count_instructions(history)
                history[place:place] = self.notes_shown()
            self._repaired = history, new
        return self._repaired

    def notes_shown(self) -> list[Message]:
        refused = keys_of(self.concessions, "noted")
        return [kept for note in self.remembered for kept in notes.without(note, refused)]

    def so_far(self, transcript: Sequence[Message] | None = None) -> list[Message]:
        """The tool calls and results that follow the input so far."""
        messages = self.transcript.all() if transcript is None else transcript
        if self.attempt.decision and self.holds.awaits_approved and self.holds.is_approved_call_open:
            call = self.holds.approved or {}
            calling = (at for at, each in enumerate(messages, 1) if call in each.get("tool_calls", ()))
            if place := next(calling, 0):
                messages = [*messages[:place], tool_result(call["id"], AWAITED), *messages[place:]]
        if self._rewrites:
            messages = rewrites.applied(self._rewrites, messages)
        return repair(for_engine(self.agent.engine, messages))[0] + self.afterword

    def open_calls(self) -> tuple[list[Message], Message | None]:
        """Return what `Transcript.unanswered` does, but leave out an approved call that the model must make again."""
        before, calling = self.transcript.unanswered()
        is_awaited = self.holds.awaits_approved and calling and self.holds.approved in calling["tool_calls"]
        return (self.transcript.all(), None) if is_awaited else (before, calling)

    def prompt(self, transcript: Sequence[Message] | None = None) -> list[Message]:
        """All that a model should see now, or after a part of the transcript. The messages must not be changed."""
        return with_shown_names(self, self.prompt_in_parts(self.so_far(transcript)).messages)

    def prompt_in_parts(self, so_far: Sequence[Message], concessions: Concessions | None = None) -> Prompt:
        parts = (*self.history_and_input(), so_far)
        return plain_prompt(
            self.agent.engine, self.instructions, parts, self.authors, concessions or self.concessions
        )

    def authors(self) -> dict[Hashable, bool]:
        """Map each message's `authorship_key` to whether this agent's server wrote it."""
        if self._authors is None:
            self._authors = memory.authors(self.agent, self.attempt, self.window_start)
        begun = {authorship_key(each): False for each in self.transcript.all() if has_author(each)}
        authors = self._authors | begun
        # An approved call is made again by Turnlane, with no provider's signature.
        own = (
            each for each in self.own_messages() if self.holds.approved not in (each.get("tool_calls") or ())
        )
        return authors | {authorship_key(each): True for each in own if has_author(each)}

    def own_messages(self) -> list[Message]:
        """The transcript, without what another agent began before this one took over."""
        return self.transcript.all()[self._inherited :]

    def as_shown(self, result: str) -> str:
        """Cut a tool's result as the concessions require, for a framework that passes it to its model by itself."""
        return shortened(result, text_limits(self.concessions, "result"))

    def prompt_changes(self) -> list[str]:
        if not self.concessions:
            return []
        changes = self.prompt_in_parts(self.so_far()).changes
        changes |= {notes.change_code(note) for note in self.remembered if note not in self.notes_shown()}
        if first_index(self.concessions) >= max(self.window_start, 1):
            changes.add("history_shortened")
        if max(left_out(self.concessions), default=-1) >= self.window_start:
            changes.add("message_removed")
        return sorted(changes)

    def begin_request(
        self, model: str, asker: Hashable = None, provider: str | None = None, url: object = None
    ) -> SavedStep:
        """Start the step of a model request, to be passed to `end_request`.

        Blocks while the agent is at its rate limit.

        An engine that repeats earlier requests when it starts over names the `asker`, as a graph's node.
        """
        if self.holds.is_turn_over and not self.ledger.parent:
            raise TurnOver
        if self._requested:
            with self.calling_hook():
                self.hooks.before_request()
        self._requested = True
        self.check_cancelled()
        self.check_allowance()
        self.end_message()
        step = self.requests.begin(model, provider, url)
        # A trial starts no step, so it cannot come to a request within one.
        if not self.ledger.parent:
            self.places.begin(step.id, len(self.transcript.all()) if asker is None else asker)
        return step

    def end_request(self, step: SavedStep, usage: Json | None, error: BaseException | None = None) -> None:
        """End a request's step, with `usage` as `token_counts` gives it. Ending it again does nothing."""
        if not self.requests.end(step, usage, error):
            return
        if not (error or self.ledger.parent):
            self._send_rest()
        self.places.end(step.id, failed=error is not None)
        if not error and self.places.is_past_goal:
            # The trial has its answer and ends here. Whatever came next would act on a reply that nobody is to see.
            self.hooks.cancel()
            raise failures.cancelled()

    def end_open_requests(self, error: BaseException | None) -> None:
        for step in self.requests.open():
            self.end_request(step, None, error)

    def stream(self, text: str) -> str:
        """Send the next piece of text to the client, and return it as text that can be stored."""
        if self._message_ended:
            self._message_ended = False
            self.hooks.emit(Restart())
        self._streamed += len(text)
        if self._streamed > MAX_REPLY_CHARACTERS:
            raise self.stop(failures.invalid_reply(f"it is longer than {MAX_REPLY_CHARACTERS:,} characters"))
        text = clean_text(text)
        ready, self._unsent = self.secrets.split_for_stream(self._unsent + text)
        self._send(ready)
        return text

    def end_message(self) -> None:
        """End the streamed message, so that any more text begins another."""
        self._send_rest()
        self._message_ended = self._streamed > 0

    def _send_rest(self) -> None:
        rest, self._unsent = self._unsent, ""
        self._send(rest)

    def _send(self, text: str) -> None:
        # Until a turn that may be silent has ended, nobody knows whether its text is for the user.
        if text and not (self.may_be_silent or self.attempt.paused or self.holds.waits_for_user):
            self.hooks.emit(Text(text))
