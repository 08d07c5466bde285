"""Scenarios as a replay's conversations: their first turns, each next move, and one written from a session."""

from collections import defaultdict
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from turnlane.core import jsonio
from turnlane.core.errors import Conflict
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.triggers import is_event
from turnlane.features.memory.past import memory_at
from turnlane.features.replays.plans import PlannedConversation, PlannedTurn, store_turns
from turnlane.features.replays.stored import ReplayRow
from turnlane.features.replays.stored_turns import load_stored, turns_of, turns_of_import
from turnlane.features.replays.tables import replay_conversations, replay_turns
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import get_session
from turnlane.queue.tables import sessions
from turnlane.transcripts.scenarios.drafting import draft, without_client_tools
from turnlane.transcripts.scenarios.format import MAX_STEPS, Scenario
from turnlane.transcripts.scenarios.played import Played
from turnlane.transcripts.scenarios.playing import Checked, Say, Stuck, next_move
from turnlane.transcripts.scenarios.questions import Ask

# How many scenarios one transaction moves on.
_BATCH = 200
_MOVE_ON = sa.text("""
    WITH checked AS (
        UPDATE turnlane.replay_turns kept SET test = t.test
        FROM json_to_recordset(CAST(:turns AS json)) AS t ("position" integer, turn integer, test json)
        WHERE kept.replay_pk = :replay_pk AND kept.position = t.position AND kept.turn = t.turn
            AND kept.position = ANY (:positions)
    )
    UPDATE turnlane.replay_conversations kept SET status = c.status, question = c.question
    FROM json_to_recordset(CAST(:conversations AS json)) AS c ("position" integer, status text, question json)
    WHERE kept.replay_pk = :replay_pk AND kept.position = c.position AND kept.position = ANY (:positions)
""")


def plan_scenario(scenario: Scenario, run: int) -> PlannedConversation:
    kept = {"run": run, "body": scenario.to_json()}
    remembered = {key: [value] for key, value in scenario.memory.items()}
    return PlannedConversation(
        id=scenario.name if run == 1 else f"{scenario.name} #{run}",
        turns=_turns(kept, next_move(scenario, [], [])),
        instructions=scenario.instructions,
        given={"metadata": scenario.metadata, "state": scenario.state, "memory": remembered},
        scenario=kept,
    )


def plan_next_moves(db: sa.Connection, replay: ReplayRow) -> None:
    """Work out the next move of each scenario that has nothing left to run. The caller has locked the replay."""
    own = replay_conversations.c
    planning = db.execute(
        sa.select(own.position, own.scenario, own.answers, own.parked_pk)
        .where(own.replay_pk == replay.pk, sa.text("status = 'planning'"))
        .order_by(own.position)
        .limit(_BATCH)
    ).all()
    positions, ended = [row.position for row in planning], defaultdict(list)
    of_these = (
        replay_turns.select().filter_by(replay_pk=replay.pk).where(replay_turns.c.position.in_(positions))
    )
    for row in db.execute(of_these.order_by("position", "turn")):
        ended[row.position].append(row)
    new, checked, moved, finished = [], [], [], []
    for position, kept, answers, parked_pk in planning:
        scenario, rows = Scenario.model_validate(kept["body"]), ended[position]
        move = next_move(scenario, [_played(row) for row in rows], answers or [])
        new += [(position, number, turn) for number, turn in enumerate(_turns(kept, move), len(rows) + 1)]
        status = "planning" if isinstance(move, Stuck) else "done" if isinstance(move, Checked) else "waiting"
        question = move._asdict() if isinstance(move, Ask) else None
        moved.append({"position": position, "status": status, "question": question})
        if isinstance(move, Checked):
            finished.append(parked_pk)
            checked += [
                {"position": position, "turn": row.turn, "test": row.test | {"checks": checks}}
                for row, checks in zip(rows, move.checks, strict=True)
            ]
    store_turns(db, replay.pk, new)
    db.execute(sessions.delete().where(sessions.c.pk.in_(finished)))
    changes = {"turns": jsonio.dumps(checked), "conversations": jsonio.dumps(moved)}
    db.execute(_MOVE_ON, changes | {"replay_pk": replay.pk, "positions": positions})


def start_unfinished_over(db: sa.Connection, replay: ReplayRow) -> Json:
    """Reset each scenario that has a failed turn or something unmeasured, so that it runs again whole.

    Returns the replay's new counts.
    """
    own, turn = replay_conversations.c, replay_turns.c
    in_doubt = sa.text("CAST(test AS jsonb) @? '$.checks[*].holds ? (@ == null)'")
    has_doubts = sa.select(own.position).where(own.replay_pk == replay.pk, own.doubts.is_not(None))
    spoilt = db.scalars(
        has_doubts.union(
            sa.select(turn.position)
            .filter_by(replay_pk=replay.pk)
            .where(sa.or_(turn.status == "failed", in_doubt))
        )
    ).all()
    among = sa.any_(sa.literal(list(spoilt), ARRAY(sa.Integer)))
    again = replay_conversations.update().where(own.replay_pk == replay.pk, own.position == among)
    cleared = dict.fromkeys(("question", "answers", "remembered", "window_state", "doubts"))
    db.execute(again.values(status="planning", **cleared))
    db.execute(replay_turns.delete().where(turn.replay_pk == replay.pk, turn.position == among))
    count = sa.func.count()
    left = sa.select(count.label("turns"), count.filter(turn.status == "completed").label("completed"))
    return db.execute(left.where(turn.replay_pk == replay.pk)).one()._asdict()


def scenario_of_session(backend: Backend, key: SessionKey) -> str:
    """Write a stored session as a scenario, in YAML.

    The turns are those of the session's present agent, or else of the last one that had any.
    """
    with backend.db.transaction(snapshot=True) as db:
        (session,) = load_stored(db, backend.signer, [get_session(db, key).pk])
        row, turns = session.row, turns_of_import(session) if session.is_import else []
        for agent in (row.agent, *(row.past_agents or ())):
            turns = turns or without_client_tools(turns_of(session, agent, as_fallen_back=True))
        if not turns:
            raise Conflict("No agent has answered a message in this session.", code="nothing_answered")
        if len(turns) > MAX_STEPS:
            message = f"A scenario has at most {MAX_STEPS} turns. Fork the session at an earlier one."
            raise Conflict(message, code="too_many_turns")
        ran_at = turns[0].options.get("first_ran_at")
        remembered = memory_at(db, key.owner, datetime.fromisoformat(ran_at) if ran_at else None).values
    return draft(row.id, {"metadata": row.metadata, "instructions": row.instructions}, remembered, turns)


def _turns(kept: Json, move: list[Say] | Stuck | Ask | Checked) -> list[PlannedTurn]:
    def test(step: int, of_event: bool) -> Json:
        return {"name": kept["body"]["name"], "run": kept["run"], "step": step + 1, "is_event": of_event}

    if isinstance(move, Stuck):
        error = {"code": move.code, "message": move.message}
        return [PlannedTurn([], [], [], [], None, test(move.step, False), "failed", error)]
    return [
        PlannedTurn(say.history, say.input, [], [], say.given, test(say.step, is_event(say.input[0])))
        for say in (move if isinstance(move, list) else ())
    ]


def _played(row: sa.Row[Any]) -> Played:
    return Played(
        step=row.test["step"] - 1,
        failed=row.status == "failed",
        input=row.input,
        output=row.output or [],
        state=row.state,
        steps=row.calls or [],
        acts=row.acts or [],
        decided=(row.given or {}).get("options", {}).get("decision", {}).get("id"),
    )
