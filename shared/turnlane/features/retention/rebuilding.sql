-- The GIN indexes that this role may rebuild. One that is not valid was left by a rebuild that was cut off.
CREATE FUNCTION gin_indexes() RETURNS TABLE (name text, file bigint, bytes bigint, of_table oid, is_valid boolean)
LANGUAGE sql AS $$
    SELECT relname::text, relfilenode::bigint, coalesce(pg_relation_size(c.oid), 0), indrelid, indisvalid
    FROM pg_class c JOIN pg_index ON indexrelid = c.oid JOIN pg_am ON pg_am.oid = relam
    WHERE relnamespace = 'turnlane'::regnamespace AND amname = 'gin' AND pg_has_role(relowner, 'USAGE')
$$;

CREATE FUNCTION index_leftovers(p_name text) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT name FROM gin_indexes() WHERE NOT is_valid AND starts_with(name, p_name || '_cc'))
$$;

-- Picks an index that is due, for the caller to rebuild, and returns its "name" and "leftovers". If none is due,
-- "failing" names one whose rebuild has failed more than once.
CREATE FUNCTION take_index_to_rebuild() RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    due text;
BEGIN
    -- A rebuild may take hours, and goes on if its worker stops. While it waits for a lock, it shows no progress.
    IF NOT pg_try_advisory_xact_lock(hashtext('turnlane.rebuild'), 0)
        OR EXISTS (SELECT FROM pg_stat_progress_create_index WHERE datname = current_database())
        OR EXISTS (
            SELECT FROM pg_stat_activity WHERE datname = current_database()
                AND state = 'active' AND query ~ '^(REINDEX|DROP) INDEX CONCURRENTLY'
        )
    THEN
        RETURN '{}';
    END IF;
    DELETE FROM index_builds WHERE (name, file) NOT IN (SELECT name COLLATE "C", file FROM gin_indexes() WHERE is_valid);
    INSERT INTO index_builds SELECT name, file, now(), bytes FROM gin_indexes() WHERE is_valid ON CONFLICT DO NOTHING;

    SELECT b.name INTO due FROM index_builds b JOIN gin_indexes() present USING (file)
    WHERE (b.tried_at > now() - interval '1 hour') IS NOT TRUE AND (
        -- A rebuild reads the table, so this keeps its cost in proportion to the writes. An index's list of pending
        -- entries alone may take 4 MB.
        present.bytes - b.bytes > pg_table_size(present.of_table) + 8000000
        OR b.seen_at < now() - interval '30 days' OR index_leftovers(present.name) <> '{}'
    ) ORDER BY b.tries LIMIT 1;
    IF due IS NULL THEN
        RETURN json_build_object('failing', (SELECT min(name) FROM index_builds WHERE tries > 1));
    END IF;
    UPDATE index_builds SET tries = tries + 1, tried_at = now() WHERE name = due COLLATE "C";
    RETURN json_build_object('name', due, 'leftovers', index_leftovers(due));
END $$;

CALL called_from_python('take_index_to_rebuild');
