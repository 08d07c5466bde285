"""A stored session as the turns that one agent answered, each with all that it was given at the time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnlane.core.json_delta import apply_delta
from turnlane.core.jsonio import Json, copy_json
from turnlane.core.messages import Message
from turnlane.core.signing import Signer
from turnlane.db.functions import sql_function
from turnlane.features.secrets.tables import session_secrets
from turnlane.features.sessions.tables import past_settings
from turnlane.features.transfers.exporting import load_sessions
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import messages, steps, turns
from turnlane.transcripts.comparing.results import recorded_tools
from turnlane.transcripts.conversation import GivenTurn, split_turns

_REQUEST_OPTIONS = ("instructions", "added_instructions", "params", "client_tools", "resume", "task")
_TURNS = sa.select(
    *turns.c["session_pk", "id", "root_id", "kind", "agent", "status", "trigger", "skipped", "merged_into"],
    *turns.c["metadata", "options", "state", "state_delta", "state_before", "started_at"],
    *turns.c["seq", "attempts", "finished_at", "agent_version"],
    turns.c.question.is_not(None).label("asks"),
    sql_function.acts_of(turns.table_valued()).label("acts"),
    sa.func.coalesce(turns.c.served_by, turns.c.fallback_agent, turns.c.agent).label("answered_by"),
    sa.func.json_array_length(turns.c.output).label("output_length"),
).order_by(turns.c.seq)
_CALLS = (
    sa.select(*steps.c["session_pk", "root_id", "name", "arguments", "result", "changes", "effects"])
    .where(steps.c.kind == "tool", steps.c.held_for.is_(None))
    .where(steps.c.arguments.is_not(None), steps.c.result.is_not(None))
    .order_by(steps.c.started_at)
)


class StoredSession(NamedTuple):
    row: SessionRow
    history: list[Message]
    # The id of each message's turn.
    turn_ids: list[str]
    turns: list[Any]
    calls: list[Any]
    past_settings: list[Any]
    secret_names: list[str]

    @property
    def is_import(self) -> bool:
        """Whether no agent has had a turn in it, so that its messages are a recording like a file's."""
        return not self.row.forked_from and all(turn.kind == "append" for turn in self.turns)


def load_stored(db: sa.Connection, signer: Signer, pks: Sequence[int]) -> list[StoredSession]:
    """Read sessions with all that a replay needs of them.

    `db` must be a snapshot, or a turn that ends meanwhile would be in some of the parts only.
    """

    def by_session(query: sa.Select[Any], table: sa.Table) -> dict[int, list[Any]]:
        found = defaultdict(list)
        for row in db.execute(query.where(table.c.session_pk.in_(pks))):
            found[row.session_pk].append(row)
        return found

    places = by_session(sa.select(*messages.c["session_pk", "turn_id"]).order_by("position"), messages)
    own_turns, calls = by_session(_TURNS, turns), by_session(_CALLS, steps)
    settings = by_session(past_settings.select().order_by("seq", "attempts"), past_settings)
    secrets = by_session(sa.select(*session_secrets.c["session_pk", "name"]), session_secrets)
    return [
        StoredSession(
            row,
            history,
            [each.turn_id for each in places[row.pk]],
            own_turns[row.pk],
            calls[row.pk],
            settings[row.pk],
            sorted(each.name for each in secrets[row.pk]),
        )
        for row, history in load_sessions(db, signer, pks)
    ]


def turns_of(session: StoredSession, agent: str | None, *, as_fallen_back: bool) -> list[GivenTurn]:
    """The messages that `agent` was asked to answer, and did. All else is history for the turn after it.

    `as_fallen_back` also takes those that a fallback or a rollout's candidate answered in its place.
    """
    by_id, states = {turn.id: turn for turn in session.turns}, _states(session.turns)
    calls = defaultdict(list)
    for call in session.calls:
        calls[call.root_id].append(call)

    def answering_turn(placed: tuple[str, Message]) -> Any:
        turn = by_id.get(placed[0])
        return turn and by_id[turn.merged_into or turn.id]

    found: list[GivenTurn] = []
    history: list[Message] = []
    state: Json = {}
    is_question_open = False
    for turn, placed in groupby(zip(session.turn_ids, session.history, strict=True), answering_turn):
        said = [message for _, message in placed]
        options = (turn and turn.options) or {}
        is_own = turn and _is_answer(turn) and turn.agent == agent
        is_answer, is_question_open = is_question_open, _leaves_question_open(turn, is_question_open)
        if not (is_own and (as_fallen_back or turn.answered_by == agent)):
            history += said
            continue
        # A retry goes on from the input and the calls that its failed turn stored.
        inputs, kept = options.get("resumes", (0, 0))
        if "answers" in options:
            # A pause has stored its input.
            inputs = len(
                list(takewhile(lambda each: each["role"] == "user", history[::-1][: options["answers"]]))
            )
        start = max(len(history) + len(options.get("preamble", ())) - inputs - kept, 0)
        history += said
        end = len(history) - kept - turn.output_length
        if start >= end:
            # Its input has been deleted, or is not just before it.
            continue
        first = by_id.get(turn.root_id, turn) if kept else turn
        given = {name: options[name] for name in _REQUEST_OPTIONS if name in options}
        found.append(
            GivenTurn(
                history=history[:start],
                input=history[start:end],
                output=history[end:],
                tools=_tools(history[end:], calls[turn.root_id]),
                metadata=turn.metadata,
                acts=turn.acts or [],
                agent_version=turn.agent_version,
                answers_other_question=is_answer and start > 0,
                options=given | _circumstances(session, turn, first),
                state_before=states[first.id][0],
                state_after_last=state,
            )
        )
        history, state = [], states[turn.id][1]
    return found


def turns_of_import(session: StoredSession) -> list[GivenTurn]:
    history, recorded = split_turns(session.history)
    return [
        GivenTurn(
            history=[] if index else history,
            input=[turn.input],
            output=turn.output,
            tools=recorded_tools(turn.output),
        )
        for index, turn in enumerate(recorded)
    ]


def _circumstances(session: StoredSession, turn: Any, first: Any) -> Json:
    """The options that let a replay give a turn the times, ids and settings that it had. See core.turn_options.

    `first` is the turn that it goes on from, or else itself.
    """
    found: Json = {
        "first_ran_at": first.started_at.isoformat(),
        "first_ended_at": turn.finished_at.isoformat(),
        "first_ids": {"id": turn.id, "root_id": turn.root_id, "session_id": session.row.id},
    }
    for then in session.past_settings:
        if (then.seq, then.attempts) >= (turn.seq, turn.attempts):
            found["session"] = {"instructions": then.instructions, "metadata": then.metadata}
            break
    return found | ({"secret_names": session.secret_names} if session.secret_names else {})


def _leaves_question_open(turn: Any, was_open: bool) -> bool:
    if turn is None or turn.kind != "reply":
        return False
    return bool(turn.asks or (was_open and (turn.trigger != "message" or turn.status != "completed")))


def _is_answer(turn: Any) -> bool:
    return bool(
        (turn.kind, turn.trigger, turn.status, turn.skipped) == ("reply", "message", "completed", None)
    )


def _states(in_order: Iterable[Any]) -> dict[str, tuple[Json, Json]]:
    """The state before and after each turn. See queue.past_states."""
    states, state = {}, dict[str, Any]()
    for turn in in_order:
        before = state if turn.state_before is None else turn.state_before
        state = state if turn.state is None else turn.state
        if turn.state_delta is not None:
            state = apply_delta(copy_json(state), turn.state_delta)
        states[turn.id] = before, state
    return states


def _tools(output: list[Message], calls: list[Any]) -> list[Json]:
    """A turn's tool calls with their results, from its steps where it has them and otherwise from its messages.

    Only a step knows what its call changed, and has the calls that were made within other steps.
    """
    of_steps = [
        {
            name: value
            for name in ("name", "arguments", "result", "changes", "effects")
            if (value := getattr(call, name)) is not None
        }
        for call in calls
    ]
    known = {(item["name"], item["arguments"]) for item in of_steps}
    return of_steps + [
        item for item in recorded_tools(output) if (item["name"], item["arguments"]) not in known
    ]
