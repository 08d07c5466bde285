"""A person's reply: an append that is announced as an agent's reply is, so that receivers pass it on."""

from dataclasses import replace

import sqlalchemy as sa

from turnlane.config.agents import Config
from turnlane.core.errors import InvalidRequest
from turnlane.core.messages import last_assistant_text
from turnlane.db.pool import call
from turnlane.features.tasks.tables import tasks
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import SessionRow, get_session
from turnlane.queue.submit import NewTurn


def as_reply(backend: Backend, append: NewTurn) -> NewTurn:
    """Turn an append into a person's reply, which is sent where the session's replies go."""
    if len(append.input) > 1 or append.input[0].get("tool_calls") or not last_assistant_text(append.input):
        message = "With as_reply, send one assistant message that has text and no tool calls."
        raise InvalidRequest(message, param="messages")
    # A reply must not bring an erased session back.
    return replace(
        append, reply_to=same_address(backend, append), options={"as_reply": True}, must_exist=True
    )


def same_address(backend: Backend, new: NewTurn) -> str | None:
    """The turn's own address if it has one, or else the one where the customer got the last reply."""
    with backend.db.connect() as db:
        return new.reply_to or reply_url(db, backend.config, get_session(db, new.session))


def reply_url(db: sa.Connection, config: Config, session: SessionRow) -> str | None:
    """Where the session's last reply went, or else its agent's callback URL. A task's replies go to no URL."""
    if db.scalar(sa.select(sa.exists().where(tasks.c.child_pk == session.pk))):
        return None
    agent = config.agents_of(session.tenant).get(session.agent or config.default_agent)
    url: str | None = call(db, "last_reply_to", session_pk=session.pk, default=agent and agent.callback_url)
    return url
