"""Browser tokens, and the reads that keep to what one may see. Only a token's hash is stored."""

import secrets
import time
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.config.agents import OnBusy
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.core.sent import iso
from turnlane.db.columns import NOW
from turnlane.db.paging import read_page
from turnlane.db.rows import delete_older
from turnlane.features.access.browser_views import VISIBLE_ROLES, visible_row
from turnlane.features.access.keys import hash_key
from turnlane.features.access.tables import browser_tokens as tokens
from turnlane.queue.backend import Backend
from turnlane.queue.history import message_json
from turnlane.queue.sessions import find_session, has_key
from turnlane.queue.submit import Limits
from turnlane.queue.tables import messages, sessions, turns
from turnlane.queue.turns import no_turn

TOKEN_PREFIX = "tlb_"
# Anyone who can open the page has a token, so a token gets low limits.
BROWSER_LIMITS = Limits(unfinished=20, per_minute=60, per_day=2000)

_HAS_TEXT = """strict $ ? (@.content > "" || exists(@.content[*] ? (@.text > "")))"""
_IS_OF_TOOLS = """$ ? (@.role == "tool" || exists(@.tool_calls[*].id))"""


class BrowserToken(NamedTuple):
    hash: str
    key_hash: str
    session: SessionKey
    agent: str | None
    on_busy: OnBusy | None
    # When it expires, by time.monotonic(), so that a wrong clock on this machine does not matter.
    deadline: float
    show_tools: bool
    allow_images: bool


def mint_token(
    backend: Backend,
    key: SessionKey,
    api_key: str,
    agent: str | None,
    on_busy: OnBusy | None,
    seconds: int,
    show_tools: bool,
    allow_images: bool,
) -> Json:
    token = TOKEN_PREFIX + secrets.token_hex(32)
    with backend.db.connect() as db:
        session = find_session(db, has_key(key))
        present = session.agent if session else None
        agent = agent if agent is not None else present or backend.config.default_agent
        backend.config.agent_for(key.tenant, agent)
        row = tokens.insert().values(
            hash=hash_key(token),
            key_hash=hash_key(api_key),
            tenant=key.tenant,
            scope=key.scope,
            session_id=key.id,
            agent=agent,
            on_busy=on_busy,
            show_tools=show_tools,
            allow_images=allow_images,
            expires_at=NOW + timedelta(seconds=seconds),
        )
        expiry = {"expires_in": seconds, "expires_at": iso(db.scalar(row.returning(tokens.c.expires_at)))}
    return {
        "object": "browser_token",
        "token": token,
        "session_id": key.id,
        "agent": present or agent,
    } | expiry


def find_token(backend: Backend, token_hash: str) -> BrowserToken | None:
    query = sa.select(tokens, (tokens.c.expires_at - NOW).label("left"))
    with backend.db.connect() as db:
        row = db.execute(query.where(tokens.c.hash == token_hash, tokens.c.expires_at > NOW)).first()
    if row is None:
        return None
    session = SessionKey(row.tenant, row.scope, row.session_id)
    deadline = time.monotonic() + row.left.total_seconds()
    return BrowserToken(
        row.hash, row.key_hash, session, row.agent, row.on_busy, deadline, row.show_tools, row.allow_images
    )


def forget_expired_tokens(backend: Backend) -> bool:
    return delete_older(backend.db, tokens.c.expires_at, timedelta())


def check_turn_of(backend: Backend, session: SessionKey, turn_id: str) -> None:
    with backend.db.connect() as db:
        if not db.scalar(
            sa.select(turns.c.seq).join(sessions).where(turns.c.id == turn_id, has_key(session))
        ):
            raise no_turn()


def list_visible_messages(backend: Backend, token: BrowserToken, page: PageRequest) -> Json:
    """List the messages that the token may see. A session that does not exist yet has none.

    The query does the filtering, so that pages are full.
    """
    in_session = (
        messages.c.session_pk == sa.select(sessions.c.pk).where(has_key(token.session)).scalar_subquery()
    )
    visible = messages.c.message["role"].astext.in_(VISIBLE_ROLES) & _matches(_HAS_TEXT)
    query = messages.select().where(
        in_session, visible | _matches(_IS_OF_TOOLS) if token.show_tools else visible
    )
    cursor = in_session & (messages.c.id == page.after)
    return read_page(
        backend.db,
        query,
        page,
        [messages.c.position],
        cursor,
        lambda row: visible_row(message_json(row), token.show_tools),
        [messages.c.message],
    )


def _matches(path: str) -> sa.ColumnElement[bool]:
    return sa.func.jsonb_path_exists(messages.c.message, sa.literal_column(f"'{path}'"), type_=sa.Boolean)
