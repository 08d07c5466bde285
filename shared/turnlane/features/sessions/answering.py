"""Having the agent answer what nobody has answered: the inputs that a pause stored, and the turns that failed."""

import sqlalchemy as sa

from turnlane.core.turn import TurnStatus
from turnlane.core.turn_options import TurnOptions
from turnlane.db.functions import sql_function
from turnlane.db.pool import call
from turnlane.features.inbox.tables import was_dismissed
from turnlane.queue.backend import Backend
from turnlane.queue.retry import IS_UNANSWERED, WAS_ANSWERED, retry_in
from turnlane.queue.sessions import SessionRow, get_session
from turnlane.queue.submit import NewTurn, Submitted, submit_in
from turnlane.queue.tables import turns
from turnlane.queue.turns import TurnRow, find_turns

# The options that the answering turn keeps. The others describe one request, and not how to answer it.
_KEPT_OPTIONS = ("instructions", "added_instructions", "params", "decision", "task")
_HAS_STEPS = sql_function.has_steps(sa.literal_column("turns"), type_=sa.Boolean)


def answer_all(
    backend: Backend, db: sa.Connection, session: SessionRow, tenant_full: bool
) -> list[Submitted]:
    """Submit turns for all that is unanswered in a locked session that is not paused.

    Asking again submits nothing more.
    """
    in_session = turns.c.session_pk == session.pk
    silenced = find_turns(db, in_session, turns.c.id.in_(call(db, "turns_to_answer", session_pk=session.pk)))
    submitted = []
    # This goes first, while those inputs are still the end of the history.
    if new := _answer_to(db, session, silenced):
        new.keep_with(silenced[-1].agent, session, backend.config)
        submitted.append(submit_in(backend, db, new, tenant_full))
    failed = (
        (turns.c.status == TurnStatus.FAILED) & (turns.c.trigger == "message") & (turns.c.kind == "reply")
    )
    for turn in find_turns(
        db, in_session, failed, IS_UNANSWERED, ~WAS_ANSWERED, ~was_dismissed(session.pk, turns.c.id)
    ):
        submitted.append(retry_in(backend, db, get_session(db, session.key), turn, tenant_full))
    return submitted


def _answer_to(db: sa.Connection, session: SessionRow, silenced: list[TurnRow]) -> NewTurn | None:
    """Make the one turn that answers what a pause has stored. It has no input, and takes the end of the history for it.

    If a turn had begun to call tools, this one goes on from there as a retry would, so that no call is made twice.
    """
    own = [turn for turn in silenced if "answers" not in (turn.options or {})]
    if not own:
        return None
    begun = sa.select(turns.c.root_id).where(turns.c.id.in_([turn.id for turn in silenced]), _HAS_STEPS)
    root_id = db.scalar(begun.order_by(turns.c.seq.desc()).limit(1))
    # The agent sees earlier inputs as history. As input, they could have it make their calls again.
    own = own[next((place for place, turn in enumerate(own) if turn.root_id == root_id), 0) :]
    asked = [turn for turn in own if turn.trigger == "message"] or [turn for turn in own if turn.owed] or own
    last, options = asked[-1], TurnOptions(answers=sum(map(_input_count, asked)))
    for name in _KEPT_OPTIONS:
        if last.options and name in last.options:
            options[name] = last.options[name]  # type: ignore[literal-required]
    if asked[0].options and "resume" in asked[0].options:
        options["resume"] = asked[0].options["resume"]
    return NewTurn(
        session=session.key,
        input=[],
        on_busy="enqueue",
        trigger=last.trigger,
        owed=last.owed,
        root_id=last.root_id if "decision" in options else root_id,
        reply_to=last.reply_to,
        metadata=last.metadata,
        options=options,
    )


def _input_count(turn: TurnRow) -> int:
    return len(turn.input) or (turn.options or {}).get("resumes", (1, 0))[0]
