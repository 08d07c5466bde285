"""The inbox, handovers, erased sessions' keys, and the search of inputs that are in no history."""

from alembic import op

revision = "0020"
down_revision = "0019"

_CHANGES = """
SET LOCAL search_path = turnlane;
ALTER TABLE turns ADD reply_to_is_default boolean, ADD handover text;
ALTER TABLE sessions ADD handed_over_by text COLLATE "C", ADD assignee text;
ALTER TABLE approvals ADD prompt text, ADD user_said boolean;
CREATE INDEX turns_failed_by_session ON turns (session_pk, seq) WHERE status = 'failed';

CREATE TABLE erased_sessions (key_hash text COLLATE "C" PRIMARY KEY);

CREATE TABLE input_words (
    session_pk bigint NOT NULL,
    position integer NOT NULL,
    words tsvector NOT NULL,
    size bigint NOT NULL,
    PRIMARY KEY (session_pk, position),
    FOREIGN KEY (session_pk) REFERENCES sessions (pk) ON DELETE CASCADE
);
CREATE INDEX input_words_found ON input_words USING gin (words);
INSERT INTO stale_sessions SELECT DISTINCT session_pk FROM turns WHERE status = 'failed';

CREATE TABLE inbox_items (
    id text COLLATE "C" PRIMARY KEY,
    session_pk bigint NOT NULL REFERENCES sessions (pk) ON DELETE CASCADE,
    tenant text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    since timestamptz NOT NULL,
    assignee text,
    dismissed boolean NOT NULL DEFAULT false
);
CREATE INDEX inbox_by_session ON inbox_items (session_pk, key);
CREATE INDEX inbox_open ON inbox_items (tenant, scope) WHERE NOT dismissed;
CREATE INDEX inbox_dismissed ON inbox_items (tenant, scope) WHERE dismissed;

CREATE TABLE inbox_changes (
    session_pk bigint PRIMARY KEY REFERENCES sessions (pk) ON DELETE CASCADE,
    at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX inbox_changes_in_order ON inbox_changes (at);
INSERT INTO inbox_changes (session_pk)
SELECT session_pk FROM turns WHERE status = 'failed' OR skipped = 'paused'
UNION SELECT session_pk FROM deliveries WHERE status <> 'delivered'
UNION SELECT session_pk FROM approvals WHERE status = 'pending' OR (
    status = 'approved' AND NOT EXISTS (SELECT FROM steps WHERE approval_id = approvals.id AND status = 'completed')
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)
