"""Sets of SQL functions, the level that a turn needs of its worker, and the triggers."""

import base64
import secrets

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_CHANGES = r"""
SET LOCAL search_path = turnlane;
CREATE TABLE function_sets (name text COLLATE "C" PRIMARY KEY, used_at timestamptz NOT NULL DEFAULT clock_timestamp());
ALTER TABLE turns ADD level smallint NOT NULL DEFAULT 0;
ALTER TABLE workers ADD level smallint NOT NULL DEFAULT 0;

-- Release 0.1.0 decides what a worker may claim with this. It now gives what `needs` in queue/claim.sql gives.
-- That release merges turns without looking at their levels, so a turn that may merge takes on those behind it.
CREATE OR REPLACE FUNCTION needed_agent(t turns) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT nullif(
        coalesce(CASE WHEN t.kind = 'reply' AND t.skipped IS NULL THEN coalesce(t.fallback_agent, t.agent) END, '')
        || coalesce(chr(1) || nullif(greatest(t.level, CASE WHEN t.on_busy = 'merge' AND t.attempts = 0 THEN (
            SELECT max(level) FROM turnlane.turns
            WHERE session_pk = t.session_pk AND seq > t.seq AND on_busy = 'merge' AND finished_at IS NULL
        ) END), 0)::text, ''), ''
    )
$$;

-- Workers cache histories. Whoever changes or removes a message, by the API or by hand, makes them reload.
CREATE OR REPLACE FUNCTION bump_epochs() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    UPDATE turnlane.sessions SET epoch = epoch + 1 WHERE pk = ANY (ARRAY(SELECT DISTINCT session_pk FROM changed));
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER messages_updated AFTER UPDATE ON messages
REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION bump_epochs();
CREATE OR REPLACE TRIGGER messages_deleted AFTER DELETE ON messages
REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION bump_epochs();

-- A token can be minted before its session exists, so no foreign key ties the two. A page left open must
-- neither bring an erased session back nor read the next one with that id.
CREATE OR REPLACE FUNCTION forget_tokens() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM turnlane.browser_tokens WHERE tenant = OLD.tenant AND scope = OLD.scope AND session_id = OLD.id;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER session_erased AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION forget_tokens();
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)
    tenant = "INSERT INTO tenants (name, webhook_secret) VALUES ('default', :secret) ON CONFLICT DO NOTHING"
    op.execute(
        sa.text(tenant).bindparams(secret="whsec_" + base64.b64encode(secrets.token_bytes(32)).decode())
    )
