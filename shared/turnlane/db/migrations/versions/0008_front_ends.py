"""Replaced turns, the ids that chat front ends give their messages, and images from browsers."""

from alembic import op

revision = "0008"
down_revision = "0007"

_CHANGES = """
SET LOCAL search_path = turnlane;
CREATE TABLE chat_messages (
    session_pk bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id text COLLATE "C" NOT NULL,
    turn_seq integer NOT NULL,
    from_end integer NOT NULL,
    PRIMARY KEY (session_pk, id, turn_seq)
);
CREATE TABLE missed_replies (
    session_pk bigint PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    turn_id text COLLATE "C" NOT NULL
);
ALTER TABLE sessions ADD has_replaced boolean NOT NULL DEFAULT false;
ALTER TABLE turns ADD replaces text COLLATE "C", ADD replaced_by text COLLATE "C", ADD state_before json;
ALTER TABLE browser_tokens ADD allow_images boolean NOT NULL DEFAULT false;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)
