"""Runs a turn of the harness in its session: takes the session from the store, and commits what the turn did."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from turnlane.core.errors import EngineError, HistoryTampered
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.core.jsonio import Json, copy_json
from turnlane.core.messages import Message, check_tool_results
from turnlane.core.step import SavedStep
from turnlane.core.triggers import Trigger
from turnlane.features.approvals.types import Decision
from turnlane.features.tasks.types import TaskResult
from turnlane.features.turns.types import Question, TurnFailed
from turnlane.runtime.attempt import AttemptInput, AttemptResult
from turnlane.runtime.state_changes import in_order_of_ending, merge_changes, state_after
from turnlane.sdk.harness_agenda import Agenda
from turnlane.sdk.harness_steps import SessionSteps
from turnlane.sdk.harness_turn import HarnessTurn
from turnlane.sdk.stores.base import Store, storable
from turnlane.sdk.stores.record import Record

# A store keeps what frameworks remember under this key of the window's state.
_RECORDS = "records"


class Sessions:
    """The sessions of one harness: their store, and what is kept of each only in this process."""

    def __init__(self, store: Store, agenda: Agenda, scope: str) -> None:
        self._store, self._agenda, self._scope = store, agenda, scope
        # The question that each session's last turn stopped to ask.
        self.questions: dict[str, Question] = {}
        # Each session's secrets by name, with the time at which each expires.
        self.secrets: dict[str, dict[str, tuple[str, datetime]]] = {}
        # Only a session that has hidden calls has an entry.
        self._steps: dict[str, SessionSteps] = {}

    def run(
        self,
        turn: HarnessTurn,
        session_id: str,
        new: list[Message],
        metadata: Json | None,
        trigger: Trigger = "message",
        decision: Decision | None = None,
        agent: str | None = None,
        resume: Sequence[Any] = (),
        task: TaskResult | None = None,
    ) -> str:
        """Run `turn` on the input `new`, and return the reply's text. Raises TurnFailed if there is no reply."""
        metadata = storable(metadata or {}, "metadata")
        child = self._agenda.tasks.all.get(session_id)
        try:
            with self._store.turn(session_id) as record:
                attempt = self._first_attempt(turn.id, record, new, metadata or {})
                attempt = replace(attempt, trigger=trigger, decision=decision, resume=list(resume), task=task)
                if child:
                    attempt = child.inherited_by(attempt)
                attempt.secrets = self._secrets_of(attempt.origin_id or session_id)
                if any(message["role"] == "user" for message in new):
                    self._agenda.user_wrote(session_id)
                attempt.paused = session_id in self._agenda.handovers
                if attempt.paused and decision is None:
                    self._store.commit(record, new)
                    return ""
                result = self._run_and_commit(
                    turn, record, attempt, agent or (child.task.agent if child else None)
                )
        except (EngineError, HistoryTampered) as error:
            if child:
                child.error = error.to_dict()
            raise TurnFailed(error.message, code=error.code) from error.__cause__
        if child:
            child.error, child.text = None, result.text or child.text
        self._note_what_is_asked(session_id, result)
        return result.text or ""

    def _first_attempt(
        self, turn_id: str, record: Record, new: list[Message], metadata: Json
    ) -> AttemptInput:
        check_tool_results(record.messages, new)
        kept = record.window_state or {}
        return AttemptInput(
            id=turn_id,
            root_id=turn_id,
            session_id=record.session_id,
            tenant=DEFAULT_TENANT,
            scope=self._scope,
            attempt=1,
            input=new,
            history=record.messages,
            state=record.state,
            metadata=metadata,
            window_state={name: each for name, each in kept.items() if name != _RECORDS} or None,
            records=kept.get(_RECORDS, {}),
            session_metadata=record.metadata,
        )

    def _secrets_of(self, session_id: str) -> dict[str, str | None]:
        now, given = self._agenda.now(), self.secrets.get(session_id, {})
        return {name: value if now < until else None for name, (value, until) in given.items()}

    def _run_and_commit(
        self, turn: HarnessTurn, record: Record, attempt: AttemptInput, agent: str | None
    ) -> AttemptResult:
        session_id = record.session_id
        turn.steps = self._steps.get(session_id) or SessionSteps()
        turn.merge_late = partial(self._merge_late, session_id)
        try:
            result = turn.run(attempt, agent)
        except BaseException:
            # After Ctrl-C the attempt is still running.
            turn.cancel()
            state = state_after(record.state, self._end(turn, session_id, completed=False))
            if turn.progress or state is not None:
                # A tool has acted, and the model must know that in later turns.
                kept = record if state is None else replace(record, state=state)
                self._store.commit(kept, turn.progress and attempt.input + turn.progress)
            raise
        for step in in_order_of_ending(self._end(turn, session_id, completed=True)):
            if step.id not in result.applied_steps:
                merge_changes(result.state, step.changes)
        self._store.commit(
            replace(record, state=result.state, window_state=_window_with_records(record, result)),
            attempt.input + result.output,
        )
        self._agenda.commit(attempt, result.effects or {})
        return result

    def _note_what_is_asked(self, session_id: str, result: AttemptResult) -> None:
        """Keep the reply's question and its requests for approval, which the next message may answer."""
        self.questions.pop(session_id, None)
        if result.question:
            self.questions[session_id] = Question(**result.question)
        if result.prompts:
            self._agenda.prompts[session_id] = result.prompts
        elif result.text:
            self._agenda.prompts.pop(session_id, None)

    def _end(self, turn: HarnessTurn, session_id: str, *, completed: bool) -> list[SavedStep]:
        """End the turn and return its steps. The session keeps those calls that its history does not show."""
        own = turn.end(completed=completed)
        self._steps.pop(session_id, None)
        if turn.steps:
            self._steps[session_id] = turn.steps
        return own

    def _merge_late(self, session_id: str, changes: Json) -> None:
        """Store the changes to the state that a call has made after its turn ended."""
        with self._store.turn(session_id) as record:
            merge_changes(state := copy_json(record.state), changes)
            self._store.commit(replace(record, state=state), [])


def _window_with_records(record: Record, result: AttemptResult) -> Json | None:
    records = (record.window_state or {}).get(_RECORDS) if result.records is None else result.records
    return (result.window_state or {}) | {_RECORDS: records} if records else result.window_state
