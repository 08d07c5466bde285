-- A count that grows when this transaction inserts, updates or deletes a row. Locking one does not count.
CREATE FUNCTION rows_written() RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT sum(
            pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
                + pg_stat_get_xact_tuples_deleted(oid)
        ) FROM pg_class
        WHERE relnamespace = 'turnlane'::regnamespace AND relkind = 'r' AND current_setting('track_counts')::boolean
    );
END $$;

-- Adds an entry to the audit trail. `Entry` in db/auditing.py explains the arguments.
CREATE FUNCTION write_audit(
    p_id text, p_action text, p_tenant text, p_key_id text, p_key_name text, p_target jsonb, p_within text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    session_id text := left(p_target ->> 'session_id', 256);
BEGIN
    IF p_within IS NOT NULL THEN
        EXECUTE 'SELECT id FROM sessions WHERE tenant = $2 AND pk = ('
            'SELECT session_pk FROM ' || quote_ident(p_within) || ' WHERE id = $1'
            -- Only calls are indexed by their id.
            || CASE p_within WHEN 'steps' THEN ' AND kind = ''tool''' ELSE '' END || ' LIMIT 1)'
        INTO session_id USING p_target ->> 'id', p_tenant;
    END IF;
    INSERT INTO audit (id, tenant, action, key_id, key_name, scope, session_id, target) VALUES (
        p_id, p_tenant, p_action, p_key_id, coalesce(p_key_name, (SELECT name FROM api_keys WHERE id = p_key_id)),
        p_target ->> 'scope', session_id, jsonb_strip_nulls(p_target || jsonb_build_object('session_id', session_id))
    );
END $$;

CALL called_from_python('rows_written', 'write_audit');
