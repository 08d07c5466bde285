"""A key has a role, a worker has a number, and the statistics tell a replay's turns from live ones."""

from alembic import op

revision = "0013"
down_revision = "0012"

_CHANGES = """
SET LOCAL search_path = turnlane;
ALTER TABLE api_keys ADD role text NOT NULL DEFAULT 'full',
    ADD CONSTRAINT known_role CHECK (role IN ('read', 'support', 'full')),
    ADD CONSTRAINT limited_keys_are_marked CHECK ((role <> 'full') = starts_with(hash, 'limited:'));

ALTER TABLE workers ADD number integer;
UPDATE workers w SET number = (SELECT count(*) FROM workers WHERE (started_at, id) <= (w.started_at, w.id));
ALTER TABLE workers ALTER number SET NOT NULL;

-- A trigger, so that workers of release 0.1.0 get a number too.
CREATE FUNCTION number_worker() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Every heartbeat is an INSERT ... ON CONFLICT, and only a worker's first should take the lock.
    NEW.number := (SELECT number FROM turnlane.workers WHERE id = NEW.id);
    IF NEW.number IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('turnlane.number_worker'), 0);
        SELECT min(free) INTO NEW.number FROM (
            SELECT 1 UNION SELECT number + 1 FROM turnlane.workers EXCEPT SELECT number FROM turnlane.workers
        ) numbers (free);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER number_worker BEFORE INSERT ON workers FOR EACH ROW EXECUTE FUNCTION number_worker();

ALTER TABLE turn_log ADD replay boolean NOT NULL DEFAULT false;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)
