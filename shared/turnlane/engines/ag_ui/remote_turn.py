"""One attempt with a remote agent: as many runs as its calls and interrupts need."""

from contextlib import suppress
from typing import Any

from ag_ui.core import PROTOCOL_VERSION, RunErrorEvent, TokenUsage

from turnlane.core.errors import EngineError
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json, copy_json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep
from turnlane.engines.ag_ui import interrupts
from turnlane.engines.ag_ui.dialect import AgUiDialect
from turnlane.engines.ag_ui.own_calls import OwnCalls
from turnlane.engines.ag_ui.reading import Reading
from turnlane.engines.ag_ui.remote import NotStarted, Remote, unavailable
from turnlane.engines.ag_ui.thread import Thread
from turnlane.engines.frameworks import replies
from turnlane.engines.frameworks.context import given_values, thread_id
from turnlane.engines.frameworks.record import UNRECORDED, Record, Remember
from turnlane.engines.prompt.window import estimate_tokens
from turnlane.engines.running import Reply, RunningAttempt
from turnlane.engines.steps.usage import token_counts
from turnlane.engines.tools import answering
from turnlane.runtime.attempt import AttemptHooks

_MAKE_IT_NOW = (
    "[The user did not write this. The call {name} with {arguments} has been approved, and has not run yet. Make it "
    "now, with exactly those arguments.]"
)


class RemoteTurn:
    def __init__(self, run: RunningAttempt, remote: Remote, record: Record) -> None:
        self._run, self._remote, self._record, self._own = run, remote, record, OwnCalls(run)
        # What the next run answers its interrupts with, and the questions that it cannot answer yet.
        self._resume: list[Json] = []
        self._questions: list[Json] = []

    def reply(self, max_runs: int) -> Reply:
        run, own = self._run, self._own
        own.settle()
        if not self._answer_offered():
            return Reply([])
        self._begin_thread()
        said: list[str] = []
        for _ in range(max_runs):
            if self._questions:
                return self._ask("\n\n".join(said))
            # The remote agent must have its answer before the turn ends, or its thread would stay interrupted.
            ends_at_call = any(step.held_for == "user" for step in own.held)
            reading, finished = self._one_run(quiet=ends_at_call)
            asked = getattr(finished.outcome, "interrupts", [])
            self._resume, self._questions = interrupts.sort_out(asked, own)
            if asked:
                own.suspend()
            was_cut = self._give_results(own.cut_off())
            said = reading.take_texts()
            if ends_at_call and not asked:
                for step in own.held:
                    run.holds.heard(step)
                return Reply([])
            if reading.left:
                if not self._make_calls(list(reading.left.values()), said):
                    return Reply([])
                said = []
            elif not (asked or (was_cut and not said)):
                return self._as_reply(said, finished.result)
        if self._questions:
            return self._ask("\n\n".join(said))
        message = (
            f"The remote agent had not replied after {max_runs} runs. Raise its max_steps if it needs more."
        )
        raise EngineError(message, code="max_steps_exceeded")

    @property
    def _awaited(self) -> Json | None:
        """The approved call, if it is of the remote agent's own tool, which only that agent can make."""
        holds = self._run.holds
        is_awaited = holds.approved and holds.is_approved_call_open and self._own.is_own(holds.approved)
        return holds.approved if is_awaited else None

    def _answer_offered(self) -> bool:
        calling = self._run.transcript.unanswered()[1] or {}
        return self._awaited in calling.get("tool_calls", ()) or answering.answer_open_calls(self._run)

    def _begin_thread(self) -> None:
        run, record, awaited = self._run, self._record, self._awaited
        so_far = [each for each in run.transcript.all() if awaited not in (each.get("tool_calls") or ())]
        self._opening = opening = record.opening(answering.with_shown_names(run, so_far))
        system = _notes("system", opening.system) if opening.system else []
        before, after = [*system, *opening.preface, *opening.history], [*opening.so_far, *opening.afterword]
        if awaited:
            after += _notes("user", _MAKE_IT_NOW.format_map(awaited["function"]))
        if not (asking := record.answered):
            begun = opening.input
        elif after:
            # An earlier attempt has sent the answer, so its interrupt is closed.
            answer = AgUiDialect().from_chat(run.attempt.input, f"{len(run.attempt.history)}.input")
            begun = [*_without_calls(asking["messages"], asking["suspended"]), *answer]
        else:
            begun, self._questions = asking["messages"], asking["questions"][1:]
            self._resume = [*asking["resume"], interrupts.answer(asking["id"], record.answer)]
        self._thread = Thread([*before, *copy_json(begun), *after])

    def _one_run(self, quiet: bool) -> tuple[Reading, Any]:
        run, own, line = self._run, self._own, AttemptHooks()
        tools = [each["function"] for each in answering.definitions(run)]
        reading = Reading(run, self._thread, own, {tool["name"] for tool in tools}, quiet)
        body, step = self._input(tools), run.begin_request("ag-ui")
        sent = list(self._thread.messages)
        self._resume_calls()

        def check() -> None:
            if run.hooks.cancelled and own.time_left <= 0:
                line.cancel()
                run.check_cancelled()

        run.hooks.on_cancel(lambda: None if own.time_left > 0 else line.cancel())
        try:
            with self._remote.run(body, line, check) as events:
                for last in events:
                    reading.take(last)
        except EngineError as error:
            with suppress(EngineError):
                if isinstance(error, NotStarted):
                    own.suspend()
                elif error.retryable:
                    reading.show_unfinished()
            self._keep_after_failure(reading)
            raise
        failure = self._failure_in(last)
        self._count(step, last.usage or ([] if failure else [_estimate(sent, self._thread.whole())]), failure)
        if failure:
            self._keep_after_failure(reading)
            raise failure
        reading.keep_state(as_step=bool(run.transcript.all() or reading.left))
        return reading, last

    def _resume_calls(self) -> None:
        """Start the calls that a question had suspended.

        Those of the turn that asked become calls of this turn too, since they may act now.
        """
        if self._resume and (asking := self._record.answered) and not self._run.transcript.all():
            for call in asking["suspended"]:
                self._own.begin(call)
        self._own.resume()

    def _keep_after_failure(self, reading: Reading) -> None:
        self._own.cut_off()
        if self._run.transcript.all():
            with suppress(EngineError):
                reading.keep_state(as_step=True)

    def _failure_in(self, last: Any) -> EngineError | None:
        if isinstance(last, RunErrorEvent):
            message = f"The remote agent reported an error: {self._remote.quoted(last.message)}"
            return EngineError(message, code="remote_error", retryable=True)
        is_cancelled = getattr(last.outcome, "type", None) == "cancelled"
        return unavailable("The remote agent cancelled its run.") if is_cancelled else None

    def _count(self, step: SavedStep, usages: list[Any], failure: EngineError | None) -> None:
        """Record a run's usage: as its model step, and as one more step for each further model that it names."""
        run = self._run
        for number, used in enumerate(usages):
            counts = (used.input_tokens, used.output_tokens, used.cached_input_tokens, used.reasoning_tokens)
            usage = token_counts(*counts, used.total_tokens, used.cache_write_input_tokens)
            if number:
                run.requests.record(used.model or step.name, usage)
            else:
                step.name = used.model or step.name
                run.end_request(step, usage, failure)
        run.end_request(step, None, failure)

    def _input(self, tools: list[Json]) -> Json:
        run, attempt, system = self._run, self._run.attempt, self._opening.system
        about = {name: getattr(run.turn, name) for name in ("id", "root_id", "session_id", "tenant", "scope")}
        about |= {
            "metadata": given_values(attempt),
            "is_replay": attempt.is_replay,
            "secrets": attempt.secrets,
        }
        return {
            "threadId": thread_id(attempt),
            "runId": new_id("run"),
            "protocolVersion": PROTOCOL_VERSION,
            "state": run.turn.state,
            "messages": self._thread.whole(),
            "tools": [
                {
                    "name": each["name"],
                    "description": each.get("description") or "",
                    "parameters": each.get("parameters"),
                }
                for each in tools
            ],
            # Some servers drop a client's system message, and others its context.
            "context": [{"description": "Instructions", "value": system}] if system else [],
            "forwardedProps": {"turnlane": about},
            **({"resume": self._resume} if self._resume else {}),
        }

    def _make_calls(self, calls: list[Json], said: list[str]) -> bool:
        """Run the calls that were left to Turnlane. Returns False if the turn ends with calls for the client."""
        run = self._run
        calling: Message = {"role": "assistant", "content": "\n\n".join(said) or None, "tool_calls": calls}
        listed = run.transcript.add(answering.with_own_names(run, calling))
        is_done = answering.answer_open_calls(run)
        self._give_results({call["id"]: call for call in listed})
        return is_done

    def _give_results(self, calls: dict[str, Json]) -> bool:
        """Put the calls' results in the thread. Returns whether there were any calls."""
        if any(map(self._own.is_own, calls.values())):
            self._own.settle()
        for call_id, call in calls.items():
            if (text := self._run.transcript.result(call)) is not None:
                self._thread.add_result(new_id("result"), call_id, text)
        return bool(calls)

    def _ask(self, said: str) -> Reply:
        known = {each["id"] for each in self._opening.history}
        earlier = (self._record.answered or {}).get("suspended", []) if not self._run.transcript.all() else []
        remember = self._record.at_question(
            self._questions[0],
            messages=[each for each in self._recorded() if each["id"] not in known],
            questions=self._questions,
            resume=self._resume,
            suspended=[*earlier, *(call | {"id": key} for key, call in self._own.suspended.items())],
        )
        return replies.with_question(self._run, self._questions[0], remember, said, streamed=said)

    def _as_reply(self, said: list[str], result: Any) -> Reply:
        remember: Remember = self._record.after_run(self._opening, self._recorded())
        if not said:
            return replies.with_output(self._run, result, remember, streamed="")
        typed = None if isinstance(result, str) else replies.as_json(result)
        return Reply(
            [{"role": "assistant", "content": text} for text in said], output_json=typed, records=remember
        )

    def _recorded(self) -> list[Json]:
        return [each for each in self._thread.whole() if not each["id"].startswith(f"{UNRECORDED}-")]


def _estimate(sent: list[Json], thread: list[Json]) -> TokenUsage:
    """Estimate the tokens of a run that reported none.

    The protocol leaves usage optional, and a run that counted for nothing would escape every budget.
    """
    known = {each["id"] for each in sent}
    written = [each for each in thread if each["id"] not in known and each["role"] == "assistant"]
    read, wrote = (sum(map(estimate_tokens, AgUiDialect().to_chat(part))) for part in (sent, written))
    return TokenUsage(model="estimated", input_tokens=read, output_tokens=wrote)


def _notes(role: str, text: str) -> list[Json]:
    return AgUiDialect().from_chat([{"role": role, "content": text}], UNRECORDED)


def _without_calls(messages: list[Json], calls: list[Json]) -> list[Json]:
    gone = {call["id"] for call in calls}
    kept = (
        each | {"toolCalls": [call for call in each["toolCalls"] if call["id"] not in gone]}
        if each.get("toolCalls")
        else each
        for each in messages
    )
    return [
        each for each in kept if each.get("content") or each.get("toolCalls") or each["role"] != "assistant"
    ]
