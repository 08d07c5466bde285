"""What a framework remembers of a session, a turn's question, a customer's secrets, and an approval's edit."""

from alembic import op

revision = "0024"
down_revision = "0023"

_CHANGES = """
SET LOCAL search_path = turnlane;

ALTER TABLE turns ADD question json;
ALTER TABLE approvals ADD approved_arguments json;

CREATE TABLE session_secrets (
    session_pk bigint NOT NULL REFERENCES sessions (pk) ON DELETE CASCADE,
    name text NOT NULL,
    sealed text,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (session_pk, name)
);
CREATE INDEX secrets_by_expiry ON session_secrets (expires_at) WHERE sealed IS NOT NULL;

CREATE TABLE records (
    session_pk bigint NOT NULL REFERENCES sessions (pk) ON DELETE CASCADE,
    position integer NOT NULL,
    delta json NOT NULL,
    signature text,
    PRIMARY KEY (session_pk, position)
);

CREATE TABLE drafts (
    session_pk bigint NOT NULL REFERENCES sessions (pk) ON DELETE CASCADE,
    number bigint GENERATED ALWAYS AS IDENTITY,
    kept integer NOT NULL,
    entries json NOT NULL,
    PRIMARY KEY (session_pk, number)
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)
