"""Files, the sessions that use them, and the parts of inputs that are not ready."""

from alembic import op

revision = "0022"
down_revision = "0021"

_CHANGES = """
SET LOCAL search_path = turnlane;
ALTER TABLE turns ADD attachments json;

CREATE TABLE files (
    pk bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    filename text NOT NULL,
    media_type text NOT NULL,
    size integer NOT NULL,
    data bytea,
    object uuid,
    moved_at timestamptz,
    keep_until timestamptz,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    CONSTRAINT one_file_per_content UNIQUE (tenant, scope, id)
);
-- Photos and recordings are compressed already.
ALTER TABLE files ALTER data SET STORAGE EXTERNAL;
CREATE INDEX files_in_the_database ON files (pk) WHERE data IS NOT NULL;
CREATE INDEX files_unused ON files (keep_until) WHERE keep_until IS NOT NULL;

CREATE TABLE session_files (
    session_pk bigint NOT NULL REFERENCES sessions (pk) ON DELETE CASCADE,
    file_pk bigint NOT NULL REFERENCES files (pk) ON DELETE CASCADE,
    PRIMARY KEY (session_pk, file_pk)
);
CREATE INDEX session_files_by_file ON session_files (file_pk);

CREATE TABLE dropped_objects (object uuid PRIMARY KEY, due_at timestamptz NOT NULL);

CREATE TABLE pending_parts (
    session_pk bigint NOT NULL REFERENCES sessions (pk) ON DELETE CASCADE,
    key text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    seq integer NOT NULL,
    about json NOT NULL,
    failures integer NOT NULL DEFAULT 0,
    PRIMARY KEY (session_pk, key)
);

-- For a fork's copies of messages, which belong to no turn of their session.
CREATE FUNCTION share_files() RETURNS trigger LANGUAGE plpgsql SET search_path = turnlane AS $$
BEGIN
    INSERT INTO session_files
    SELECT s.pk, f.pk FROM sessions s, jsonb_path_query(NEW.message, '$.content[*].file.file_id') named, files f
    WHERE s.pk = NEW.session_pk AND (f.tenant, f.scope, f.id) = (s.tenant, s.scope, named #>> '{}')
    FOR KEY SHARE OF f ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE TRIGGER share_files AFTER INSERT ON messages FOR EACH ROW
WHEN (NEW.turn_seq = 0 AND NEW.message @? '$.content[*].file.file_id') EXECUTE FUNCTION share_files();

CREATE FUNCTION drop_unused_file() RETURNS trigger LANGUAGE plpgsql SET search_path = turnlane AS $$
BEGIN
    -- Without the lock, two sessions that are erased at once would each leave the file to the other.
    PERFORM FROM files WHERE pk = OLD.file_pk FOR UPDATE;
    DELETE FROM files WHERE pk = OLD.file_pk AND keep_until IS NULL
        AND NOT EXISTS (SELECT FROM session_files WHERE file_pk = OLD.file_pk);
    RETURN NULL;
END $$;
CREATE TRIGGER drop_unused_file AFTER DELETE ON session_files FOR EACH ROW EXECUTE FUNCTION drop_unused_file();

CREATE FUNCTION drop_object() RETURNS trigger LANGUAGE plpgsql SET search_path = turnlane AS $$
BEGIN
    -- A move that is under way may still write the object.
    INSERT INTO dropped_objects
    VALUES (OLD.object, OLD.moved_at + CASE WHEN OLD.data IS NULL THEN interval '0' ELSE interval '5 minutes' END);
    RETURN NULL;
END $$;
CREATE TRIGGER drop_object AFTER DELETE ON files FOR EACH ROW
WHEN (OLD.object IS NOT NULL) EXECUTE FUNCTION drop_object();
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)
