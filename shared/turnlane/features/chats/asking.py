"""From a request that repeats the whole conversation to at most one new turn. The stored history is the truth."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.messages import Message, open_tool_calls
from turnlane.core.questions import JsonAnswer
from turnlane.core.turn import FINAL, TurnStatus
from turnlane.db.columns import NOW
from turnlane.features.chats.branches import find_fork
from turnlane.features.chats.known import Known, Said, continued_seq, remember_ids, versions_of
from turnlane.features.chats.protecting import check_browser_may_replace
from turnlane.queue.backend import Backend
from turnlane.queue.history import last_messages
from turnlane.queue.idempotency import Once, fingerprint
from turnlane.queue.replace import replace_in
from turnlane.queue.sessions import SessionRow, find_session, has_key, lock_or_create_session
from turnlane.queue.submit import NewTurn, Submitted, announce_submitted, submit_in
from turnlane.queue.tables import messages, turns
from turnlane.queue.turns import TurnRow, check_not_replaced, find_turns


@dataclass(kw_only=True)
class Ask:
    # The new turn, without its input. Unless it is a handoff, its agent applies only to a new session.
    turn: NewTurn
    # The user's messages at the end of the conversation, and the results of the tool calls just before them.
    said: list[Said]
    results: list[Message]
    # The last of `said` only shows this answer to a question.
    answer: JsonAnswer | None = None
    # Whether the last message may be an edit of the one with its id.
    may_edit: bool = False
    # When a message that has been sent before gets a new reply. One that is under way is never started again.
    regenerate: Literal["never", "if_failed", "always"] = "never"
    # "given" by the front end, "derived" from all that comes before a message, or "guessed" from its text alone.
    ids: Literal["given", "derived", "guessed"] = "given"
    # With derived ids: the request may hold only the last few messages, which can recur.
    may_be_partial: bool = False
    # The client says that it has sent this request before, and gave up on it at most this long ago.
    retry_seconds: float | None = None
    # What comes before `said`, for a session that has no history yet.
    earlier: list[Message] = field(default_factory=list)
    from_browser: bool = False


def ask(backend: Backend, asked: Ask) -> str | None:
    """Submit what is new in the request.

    Return the id of the turn that answers it, be it new or not, or None if it asks for nothing.
    """
    key = asked.turn.session
    tenant_full = backend.is_full(key.tenant)
    with backend.db.transaction() as db:
        session = lock_or_create_session(db, key) if asked.said else find_session(db, has_key(key), lock=True)
        if session is None:
            return None
        once = Once(db, session.pk, asked.turn.idempotency_key, fingerprint(asked.said, asked.results))
        outcome = once.earlier or _Decision(backend, db, session, asked, tenant_full).make()
        if not isinstance(outcome, Submitted):
            return outcome
        remember_ids(db, session, outcome.turn.id, asked.said)
        once.remember(session.pk, outcome.turn.id)
    return announce_submitted(backend, outcome).id


@dataclass
class _Decision:
    backend: Backend
    db: sa.Connection
    session: SessionRow
    asked: Ask
    tenant_full: bool

    def make(self) -> Submitted | str | None:
        """Submit a turn, or return the id of an earlier turn that answers the request, or None if nothing does."""
        asked = self.asked
        if not asked.said:
            return self._submit([]) if self._open_results() else self._turn_with_results()
        message = asked.said[-1].message
        is_whole = asked.ids == "derived" and not asked.may_be_partial
        if is_whole and (fork := find_fork(self.db, self.session, asked.earlier)):
            new = self._new_turn([each.message for each in asked.said], asked.earlier[fork.place :])
            return replace_in(self.backend, self.db, self.session, new, fork.turn_id, self.tenant_full)
        if not (versions := self._versions(asked.said[-1])):
            return self._submit(self._unsent())
        latest = versions[-1]
        if latest.equals(message):
            answer = self._answer_to(latest.turn)
            return self._replace(latest, None) if self._wants_another(answer) else answer.id
        if asked.may_edit:
            return self._replace(latest, message)
        # If an older version is equal, this is a late copy of a request from before an edit. Otherwise an id was used
        # twice, and the message is taken as new so that it is not lost.
        return next((old.turn.id for old in versions if old.equals(message)), None) or self._submit([message])

    def _versions(self, said: Said) -> list[Known]:
        """The stored messages that this one may be a repeat or an edit of, oldest first."""
        asked, versions = self.asked, versions_of(self.db, self.session, said.id)
        if asked.ids == "guessed":
            # A user who sends "yes" twice has sent two messages, so equal text alone is no repeat.
            repeats = not asked.turn.idempotency_key and (self.session.last_seq == 1 or self._is_retry())
            return [known for known in versions if repeats and known.turn.seq == self.session.last_seq]
        versions = [known for known in versions if asked.ids == "given" or not known.turn.replaced_by]
        if versions and asked.may_be_partial and (end := continued_seq(self.db, self.session, asked.earlier)):
            # It follows the history's end, so it is no edit of an earlier place that looks the same.
            last = 0 if asked.turn.idempotency_key else self.session.last_seq
            return [
                known
                for known in versions
                if known.turn.seq > end or (known.turn.seq == last and known.equals(said.message))
            ]
        return versions

    def _is_retry(self) -> bool:
        """Whether the client is retrying the request that made the last turn.

        An earlier try may never have arrived. Then the last turn is older than that try, whatever its text.
        """
        if (seconds := self.asked.retry_seconds) is None:
            return False
        waited_for = sa.func.coalesce(turns.c.finished_at, NOW) > NOW - timedelta(seconds=seconds)
        return bool(self.db.scalar(sa.select(waited_for).where(self._from(self.session.last_seq))))

    def _unsent(self) -> list[Message]:
        """The user's last messages that are not stored yet.

        There are several if an earlier request never arrived, since the page still shows its message.
        """
        unsent: list[Message] = []
        for said in reversed(self.asked.said):
            if unsent and self._versions(said):
                break
            unsent.insert(0, said.message)
        return unsent

    def _wants_another(self, answer: TurnRow) -> bool:
        if self.asked.regenerate == "if_failed":
            failed = answer.status in (TurnStatus.FAILED, TurnStatus.CANCELLED)
            return failed and answer.seq == self.session.last_seq
        return self.asked.regenerate == "always" and answer.status in FINAL

    def _answer_to(self, turn: TurnRow) -> TurnRow:
        while turn.merged_into:
            turn = find_turns(self.db, turns.c.id == turn.merged_into)[0]
        return turn

    def _open_results(self) -> list[Message]:
        """The request's results for the tool calls that a completed turn has left to its client. Others are ignored."""
        session = self.session
        if not self.asked.results or session.ready_at:
            return []
        last = sa.select(messages.c.turn_id).filter_by(session_pk=session.pk, position=session.last_position)
        left = turns.c.id == last.scalar_subquery(), turns.c.status == "completed", turns.c.skipped.is_(None)
        callers = find_turns(self.db, turns.c.session_pk == session.pk, *left)
        if not callers or (self.asked.from_browser and not (callers[0].options or {}).get("chat")):
            return []
        results = {result["tool_call_id"]: result for result in self.asked.results}
        return [
            results[call] for call in open_tool_calls(last_messages(self.db, session.pk)) if call in results
        ]

    def _turn_with_results(self) -> str | Submitted | None:
        """Find the turn that an earlier copy of this request made from the same tool results."""
        for last in find_turns(self.db, self._from(self.session.last_seq)):
            if last.input and all(message in self.asked.results for message in last.input):
                again = self.asked.regenerate == "if_failed" and self._wants_another(last)
                return self._replace(Known(last, len(last.input) - 1), None) if again else last.id
        return None

    def _submit(self, said: list[Message]) -> Submitted:
        results = self._open_results()
        new = self._new_turn(
            [*results, *said],
            [] if self.session.last_seq or self.session.last_position else self.asked.earlier,
        )
        if results:
            new.on_busy = "enqueue"
        if self.asked.answer and said:
            if len(said) > 1:
                problem = "A question is answered with a value or with a message, not both."
                raise InvalidRequest(problem, param="messages")
            new.answer_with(self.asked.answer)
        return submit_in(self.backend, self.db, new, self.tenant_full)

    def _replace(self, known: Known, edited: Message | None) -> Submitted:
        turn = known.turn
        check_not_replaced(turn)
        if self.asked.from_browser:
            check_browser_may_replace(self.db, self.session, turn)
        kept = [*turn.input[: known.place], edited or turn.input[known.place]]
        new = self._new_turn([each for each in kept if not each.get("deleted")], _preamble(turn))
        if edited and self.asked.answer:
            new.answer_with(self.asked.answer)
        elif not edited and (resume := (turn.options or {}).get("resume")):
            new.answer_with(JsonAnswer(resume[0]))
        return replace_in(self.backend, self.db, self.session, new, turn.id, self.tenant_full)

    def _from(self, seq: int) -> sa.ColumnElement[bool]:
        return (turns.c.session_pk == self.session.pk) & (turns.c.seq >= seq)

    def _new_turn(self, new_input: list[Message], preamble: list[Message]) -> NewTurn:
        turn = self.asked.turn
        options = (turn.options or {}) | {"chat": True}
        if preamble:
            options["preamble"] = preamble
        agent = turn.agent if turn.handoff or self.session.agent is None else None
        return replace(turn, input=new_input, options=options, agent=agent, idempotency_key=None)


def _preamble(turn: TurnRow) -> list[Message]:
    return (turn.options or {}).get("preamble", [])
