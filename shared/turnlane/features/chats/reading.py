"""A session as a chat page shows it: the user's messages, and one entry for all that each reply said and did."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core.ids import SessionKey, message_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.db.functions import sql_function
from turnlane.features.chats.tables import chat_messages, missed_replies
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import SessionRow, find_session, has_key
from turnlane.queue.tables import messages, sessions, turns

MAX_MESSAGES = 1000


@dataclass
class Entry:
    id: str
    # The user's message. A reply has none.
    said: Message | None = None
    # A reply's messages, by their turn. It has several turns if a client's tool or an approval came between.
    turns: dict[str, list[Message]] = field(default_factory=dict)
    # What its turns stopped to ask, by their id.
    questions: dict[str, Json] = field(default_factory=dict)


def reply_id(turn_id: str) -> str:
    return "reply_" + turn_id.removeprefix("turn_")


def read_chat(backend: Backend, key: SessionKey, goes_on_from: Mapping[str, str]) -> list[Entry]:
    """The end of the history, with the questions of turns that stored nothing: unfinished, failed or cancelled.

    `goes_on_from` has, for each decision's turn, the turn that asked.
    """
    with backend.db.connect() as db:
        session = find_session(db, has_key(key))
        rows = list(_rows(db, session)) if session else []
        questions = _questions(db, session, {turn_id for turn_id, _, _ in rows}) if session else {}
    entries: list[Entry] = []
    for turn_id, of_turn in groupby(rows, lambda row: row[0]):
        named = False
        for _, row_id, message in of_turn:
            last = entries[-1] if entries and entries[-1].said is None else None
            if last and goes_on_from.get(turn_id) in last.turns:
                last.turns.setdefault(turn_id, []).append(message)
            elif message["role"] == "user":
                entries.append(Entry(row_id, said=message))
            elif last and (message["role"] == "tool" or turn_id in last.turns):
                last.turns.setdefault(turn_id, []).append(message)
            elif message["role"] == "assistant":
                entries.append(Entry(row_id if named else reply_id(turn_id), turns={turn_id: [message]}))
                named = True
    for entry in entries:
        entry.questions = {turn_id: questions[turn_id] for turn_id in entry.turns if turn_id in questions}
    return entries


def _questions(db: sa.Connection, session: SessionRow, turn_ids: set[str]) -> dict[str, Json]:
    asking = turns.c.session_pk == session.pk, turns.c.question.is_not(None), turns.c.id.in_(turn_ids)
    return {
        row.id: row.question for row in db.execute(sa.select(turns.c.id, turns.c.question).where(*asking))
    }


def open_question(backend: Backend, key: SessionKey) -> Json | None:
    query = sa.select(sql_function.open_question(sessions.c.pk, type_=turns.c.question.type)).where(
        has_key(key)
    )
    with backend.db.connect() as db:
        question: Json | None = db.scalar(query)
    return question


def _rows(db: sa.Connection, session: SessionRow) -> Iterator[tuple[str, str, Message]]:
    """Each message's turn, its id and itself."""
    # Turns are read first: one that ends meanwhile is then found twice, rather than not at all.
    moved = (turns.c.status == "cancelled") & turns.c.merged_into.is_not(None)
    unstored = sa.select(turns.c.seq, turns.c.id, turns.c.input, turns.c.options["preamble"]).where(
        turns.c.session_pk == session.pk, turns.c.status != "completed", turns.c.replaced_by.is_(None), ~moved
    )
    retry = turns.alias("retry")
    retried = sa.exists().where(
        retry.c.session_pk == session.pk, retry.c.seq > turns.c.seq, retry.c.root_id == turns.c.root_id
    )
    asked = db.execute(unstored.where(~retried).order_by(turns.c.seq.desc()).limit(MAX_MESSAGES)).all()
    latest = messages.select().filter_by(session_pk=session.pk).order_by(messages.c.position.desc())
    stored = db.execute(latest.limit(MAX_MESSAGES)).all()[::-1]
    found: list[tuple[int, str, str, Message]] = [(r.turn_seq, r.turn_id, r.id, r.message) for r in stored]
    first_seq = stored[0].turn_seq if len(stored) == MAX_MESSAGES else 0
    have = {row.turn_id for row in stored}
    for seq, turn_id, inputs, preamble in asked:
        if seq > first_seq and turn_id not in have:
            # A person's reply that is queued, or was withdrawn, has not been said.
            numbered = [
                each for each in enumerate(inputs, len(preamble or ())) if each[1]["role"] != "assistant"
            ]
            found += [(seq, turn_id, message_id(turn_id, index), message) for index, message in numbered]
    given = _given_ids(db, session, first_seq)
    for _, turn_id, row_id, message in sorted(found, key=lambda row: row[0]):
        if not message.get("deleted"):
            yield turn_id, given.get(row_id, row_id), message


def _given_ids(db: sa.Connection, session: SessionRow, first_seq: int) -> dict[str, str]:
    """The front end's own id for each stored one."""
    before = sa.func.coalesce(sa.func.json_array_length(turns.c.options["preamble"]), 0)
    index = before + sa.func.json_array_length(turns.c.input) - chat_messages.c.from_end
    its_turn = (turns.c.session_pk == chat_messages.c.session_pk) & (turns.c.seq == chat_messages.c.turn_seq)
    query = sa.select(turns.c.id, index, chat_messages.c.id).select_from(chat_messages.join(turns, its_turn))
    rows = db.execute(query.where(turns.c.session_pk == session.pk, turns.c.seq >= first_seq))
    return {message_id(turn_id, place): given for turn_id, place, given in rows}


def turn_to_resume(backend: Backend, key: SessionKey, *, or_missed: bool = False) -> str | None:
    """The session's last turn that calls its agent, if that has not ended, or if a page has missed its end."""
    wanted: Any = turns.c.finished_at.is_(None)
    if or_missed:
        wanted |= turns.c.id.in_(sa.select(missed_replies.c.turn_id).filter_by(session_pk=sessions.c.pk))
    query = sa.select(turns.c.id, wanted).join(sessions).where(has_key(key), turns.c.kind == "reply")
    with backend.db.connect() as db:
        last = db.execute(query.order_by(turns.c.seq.desc()).limit(1)).first()
    return last[0] if last and last[1] else None


def client_tools_of(backend: Backend, turn_id: str) -> set[str]:
    with backend.db.connect() as db:
        tools = db.scalar(sa.select(turns.c.options["client_tools"]).where(turns.c.id == turn_id))
    return {tool["function"]["name"] for tool in tools or ()}


def note_missed(backend: Backend, turn_id: str) -> None:
    """Note that a page has not seen this turn's end, so that a resume gives the reply even after it has ended."""
    # The lock keeps the session from being erased under the foreign key's check.
    its = sa.select(sessions.c.pk, turns.c.id).join(turns).where(turns.c.id == turn_id)
    noted = insert(missed_replies).from_select(
        ["session_pk", "turn_id"], its.with_for_update(read=True, key_share=True, of=sessions)
    )
    with backend.db.connect() as db:
        db.execute(noted.on_conflict_do_update(index_elements=["session_pk"], set_={"turn_id": turn_id}))


def note_seen(backend: Backend, turn_id: str) -> None:
    session_pk = sa.select(turns.c.session_pk).where(turns.c.id == turn_id).scalar_subquery()
    with backend.db.connect() as db:
        db.execute(missed_replies.delete().filter_by(session_pk=session_pk, turn_id=turn_id))
