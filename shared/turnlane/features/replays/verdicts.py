"""Judging a replay. The questions are a hidden replay of their own, so they too run behind live turns."""

import sqlalchemy as sa

from turnlane.core.ids import Owner, new_id
from turnlane.db.columns import NOW
from turnlane.db.rows import read_all
from turnlane.features.replays.plans import PlannedConversation, PlannedTurn, store_plans
from turnlane.features.replays.results import place_of, read_results
from turnlane.features.replays.stored import ReplayRow, lock_first
from turnlane.features.replays.tables import ReplayStatus, replay_conversations, replay_turns, replays
from turnlane.features.transfers.exporting import hold_sessions
from turnlane.queue.sessions import create_session
from turnlane.transcripts.comparing import judging

# How many results one transaction handles.
_PAGE = 200


def lock_questions(db: sa.Connection, replay: ReplayRow) -> ReplayRow | None:
    """Lock the hidden replay that asks this one's judge, if there is one. The caller has locked `replay`."""
    return lock_first(db, replays.select().where(replays.c.judged_pk == replay.pk))


def ask_more(db: sa.Connection, replay: ReplayRow, asked: ReplayRow | None) -> None:
    """Add the questions of the next page of results, and after the last page start them."""
    asked = asked or _new_draft(db, replay)
    done = place_of(asked.metadata["after"])
    page = read_results(db, replay, f"{done[0]}.{max(done[1] - judging.TURNS_OF_CONTEXT, 0)}", _PAGE)
    new = {
        result["id"]: text
        for result, text in judging.questions(page["data"], replay.judge)
        if place_of(result["id"]) > done
    }
    own = replay_conversations.c
    of_page = (own.replay_pk == replay.pk) & own.position.in_({place_of(result_id)[0] for result_id in new})
    sources = {
        row.position: row.source_pk
        for row in db.execute(sa.select(own.position, own.source_pk).where(of_page))
    }
    # A question quotes its stored session, and is erased with it.
    held = {None, *hold_sessions(db, [pk for pk in sources.values() if pk])}
    planned = [
        PlannedConversation(
            result_id, [PlannedTurn([], [{"role": "user", "content": text}], [], [])], (), source
        )
        for result_id, text in new.items()
        if (source := sources.get(place_of(result_id)[0], 0)) in held
    ]
    store_plans(db, asked, planned)
    started = {"status": ReplayStatus.RUNNING, "started_at": NOW}
    values = {"metadata": {"after": page["last_id"]}} if page["has_more"] else started
    db.execute(replays.update().filter_by(pk=asked.pk).values(values))


def keep_answers(db: sa.Connection, replay: ReplayRow, asked: ReplayRow) -> None:
    """Copy the judge's answers to the turns that they are about. Only a verdict replaces another judge's answer."""
    its_turn = (
        replay_turns.update()
        .filter_by(replay_pk=replay.pk, position=sa.bindparam("place"), turn=sa.bindparam("number"))
        .where(replay_turns.c.judged_by.is_(None) | sa.bindparam("is_verdict", type_=sa.Boolean))
    )
    page = read_results(db, asked, None, _PAGE)
    while page["data"]:
        answers = [
            dict(zip(("place", "number"), place_of(result["conversation"]), strict=True))
            | {
                "verdict": (answer := judging.answer_of(result)),
                "judged_by": None,
                "is_verdict": judging.is_verdict(answer),
            }
            for result in page["data"]
        ]
        db.execute(its_turn, answers)
        page = read_results(db, asked, page["last_id"], _PAGE)


def _new_draft(db: sa.Connection, replay: ReplayRow) -> ReplayRow:
    owner = Owner(replay.tenant, replay.scope)
    session = create_session(db, owner.session(new_id("replayed")), hidden=True, source_pk=replay.session_pk)
    assert session is not None
    new = replays.insert().values(
        id=new_id("replay"),
        session_pk=session.pk,
        judged_pk=replay.pk,
        agent=replay.judge,
        mode="live",
        tools="recorded",
        concurrency=replay.concurrency,
        metadata={"after": "0.0"},
        **owner._asdict(),
    )
    return read_all(db, ReplayRow, new.returning(replays))[0]
