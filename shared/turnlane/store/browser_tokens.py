"""Browser tokens, and the reads that keep to what one may see. Only a token's hash is stored."""

import secrets
import time
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.agents import OnBusy
from turnlane.core.browser_views import VISIBLE_ROLES, visible_row
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.store.history import message_json
from turnlane.store.keys import hash_key
from turnlane.store.paging import PageRequest, read_page
from turnlane.store.sessions import has_key
from turnlane.store.tables import NOW, messages, sessions, turns
from turnlane.store.token_tables import browser_tokens as tokens

TOKEN_PREFIX = "tlb_"

_HAS_TEXT = """strict $ ? (@.content > "" || exists(@.content[*] ? (@.text > "")))"""


class BrowserToken(NamedTuple):
    hash: str
    key_hash: str
    session: SessionKey
    agent: str | None
    on_busy: OnBusy | None
    # By time.monotonic(), so that a wrong clock on this machine does not matter.
    deadline: float
    unfinished_turns: int


def create_token(
    db: sa.Connection,
    session: SessionKey,
    key_hash: str,
    *,
    agent: str | None,
    on_busy: OnBusy | None,
    seconds: float,
) -> tuple[str, datetime]:
    token = TOKEN_PREFIX + secrets.token_hex(32)
    insert = tokens.insert().values(
        hash=hash_key(token),
        key_hash=key_hash,
        tenant=session.tenant,
        scope=session.scope,
        session_id=session.id,
        agent=agent,
        on_busy=on_busy,
        expires_at=NOW + timedelta(seconds=seconds),
    )
    return token, db.execute(insert.returning(tokens.c.expires_at)).scalar_one()


def find_token(db: sa.Connection, token_hash: str) -> BrowserToken | None:
    its_session = sa.tuple_(sessions.c.tenant, sessions.c.scope, sessions.c.id) == sa.tuple_(
        tokens.c.tenant, tokens.c.scope, tokens.c.session_id
    )
    query = sa.select(
        tokens,
        (tokens.c.expires_at - NOW).label("left"),
        (sessions.c.last_seq - sessions.c.head_seq + 1).label("unfinished"),
    ).outerjoin(sessions, its_session)
    row = db.execute(query.where(tokens.c.hash == token_hash, tokens.c.expires_at > NOW)).first()
    if row is None:
        return None
    session = SessionKey(row.tenant, row.scope, row.session_id)
    deadline = time.monotonic() + row.left.total_seconds()
    return BrowserToken(
        row.hash, row.key_hash, session, row.agent, row.on_busy, deadline, row.unfinished or 0
    )


def forget_expired_tokens(db: sa.Connection, limit: int) -> int:
    expired = sa.select(tokens.c.hash).where(tokens.c.expires_at < sa.func.now())
    batch = expired.order_by(tokens.c.expires_at).limit(limit).with_for_update(skip_locked=True)
    in_batch = tokens.c.hash == sa.any_(sa.func.array(batch.scalar_subquery()))
    return db.execute(tokens.delete().where(in_batch)).rowcount


def session_has_turn(db: sa.Connection, session: SessionKey, turn_id: str) -> bool:
    query = sa.select(turns.c.seq).join(sessions).where(turns.c.id == turn_id, has_key(session))
    return db.scalar(query) is not None


def list_visible_messages(db: sa.Connection, session: SessionKey, page: PageRequest) -> Json:
    """Filtered by the query, so that pages are full. A session that does not exist yet has none."""
    in_session = messages.c.session_pk == sa.select(sessions.c.pk).where(has_key(session)).scalar_subquery()
    query = messages.select().where(
        in_session,
        messages.c.message["role"].astext.in_(VISIBLE_ROLES),
        sa.func.jsonb_path_exists(messages.c.message, sa.literal_column(f"'{_HAS_TEXT}'")),
    )
    return read_page(
        db,
        query,
        page,
        sort_by=[messages.c.position],
        cursor=in_session & (messages.c.id == page.after),
        to_json=lambda row: visible_row(message_json(row)),
    )
