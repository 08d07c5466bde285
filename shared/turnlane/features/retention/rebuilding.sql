-- The GIN indexes that this role may rebuild. One that is not valid was left by a rebuild that was cut off.
CREATE FUNCTION gin_indexes() RETURNS TABLE (name text, bytes bigint, is_valid boolean) LANGUAGE sql AS $$
    SELECT relname::text, coalesce(pg_relation_size(c.oid), 0), indisvalid
    FROM pg_class c JOIN pg_index ON indexrelid = c.oid JOIN pg_am ON pg_am.oid = relam
    WHERE relnamespace = 'turnlane'::regnamespace AND amname = 'gin' AND pg_has_role(relowner, 'USAGE')
$$;

-- Picks an index that is due, for the caller to rebuild. Returns {"name", "leftovers"}, or null.
-- Waiting until an index has doubled keeps the cost of rebuilds in proportion to the writes.
CREATE FUNCTION take_index_to_rebuild() RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    due text;
BEGIN
    -- A rebuild may take hours, and goes on if its worker is killed.
    IF NOT pg_try_advisory_xact_lock(hashtext('turnlane.rebuild'), 0)
        OR EXISTS (SELECT FROM pg_stat_progress_create_index WHERE datname = current_database())
    THEN
        RETURN NULL;
    END IF;
    INSERT INTO index_builds SELECT name, now(), bytes FROM gin_indexes() WHERE is_valid ON CONFLICT DO NOTHING;
    SELECT b.name INTO due FROM index_builds b JOIN gin_indexes() present ON present.name = b.name COLLATE "default"
    WHERE CASE WHEN b.begun_at IS NOT NULL THEN b.begun_at < now() - interval '1 hour'
        ELSE present.bytes > 2 * b.bytes + 1000000 OR b.built_at < now() - interval '30 days' END
    ORDER BY b.begun_at NULLS FIRST LIMIT 1;
    IF due IS NULL THEN
        RETURN NULL;
    END IF;
    UPDATE index_builds SET begun_at = now() WHERE name = due COLLATE "C";
    RETURN json_build_object('name', due, 'leftovers', ARRAY(
        SELECT name FROM gin_indexes() WHERE NOT is_valid AND starts_with(name, due || '_cc')
    ));
END $$;

CREATE FUNCTION note_index_rebuilt(p_name text) RETURNS void LANGUAGE sql AS $$
    UPDATE index_builds SET built_at = now(), bytes = pg_relation_size(format('turnlane.%I', p_name)), begun_at = NULL
    WHERE name = p_name COLLATE "C"
$$;

CALL called_from_python('take_index_to_rebuild', 'note_index_rebuilt');
