"""The index that finds sessions by their words, by part of their id, and across scopes. Workers fill it."""

from alembic import op

revision = "0014"
down_revision = "0013"

_CHANGES = """
SET LOCAL search_path = turnlane;
CREATE TABLE catalog (
    session_pk bigint PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    tenant text COLLATE "C" NOT NULL,
    agent text COLLATE "C",
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    epoch integer NOT NULL,
    last_position integer NOT NULL
);
CREATE INDEX catalog_by_agent ON catalog (tenant, agent, created_at);
CREATE INDEX catalog_by_creation ON catalog (tenant, created_at, session_pk);
CREATE INDEX catalog_by_update ON catalog (tenant, updated_at, session_pk);

CREATE TABLE id_words (session_pk bigint PRIMARY KEY REFERENCES sessions ON DELETE CASCADE, words tsvector NOT NULL);
CREATE INDEX id_words_found ON id_words USING gin (words) WITH (gin_pending_list_limit = 512);

CREATE TABLE message_words (
    session_pk bigint NOT NULL,
    position integer NOT NULL,
    words tsvector NOT NULL,
    PRIMARY KEY (session_pk, position),
    FOREIGN KEY (session_pk, position) REFERENCES messages ON DELETE CASCADE
);
CREATE INDEX message_words_found ON message_words USING gin (words) WITH (gin_pending_list_limit = 512);

CREATE TABLE stale_sessions (of_session bigint);
CREATE TABLE index_progress (
    only_row boolean PRIMARY KEY DEFAULT true CONSTRAINT one_index_progress CHECK (only_row),
    walked_pk bigint NOT NULL DEFAULT 0,
    seen_pk bigint NOT NULL DEFAULT 0,
    writers text[] NOT NULL DEFAULT '{}',
    rechecked_pk bigint
);
INSERT INTO index_progress DEFAULT VALUES;

-- Every turn that ends already writes a row to turn_log. Whichever release rolls the log up hands its sessions on.
ALTER TABLE turn_log ADD of_session bigint;
CREATE FUNCTION note_stale_sessions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turnlane.stale_sessions SELECT DISTINCT of_session FROM taken WHERE NOT replay;
    RETURN NULL;
END $$;
CREATE TRIGGER turn_log_taken AFTER DELETE ON turn_log
REFERENCING OLD TABLE AS taken FOR EACH STATEMENT EXECUTE FUNCTION note_stale_sessions();

-- Words that were taken out of a message go in the same transaction. What is left of it is indexed again.
CREATE FUNCTION forget_words() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM turnlane.message_words WHERE session_pk = OLD.session_pk AND position = OLD.position;
    INSERT INTO turnlane.stale_sessions VALUES (OLD.session_pk);
    RETURN NULL;
END $$;
CREATE TRIGGER message_rewritten AFTER UPDATE OF message ON messages FOR EACH ROW EXECUTE FUNCTION forget_words();
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)
