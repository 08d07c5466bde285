-- Each file ends by naming its functions that Python calls. The others run under their caller's settings,
-- and are spared the cost of changing them.
CREATE PROCEDURE called_from_python(VARIADIC names text[]) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY names LOOP
        -- A plan cached while a table was small would go on scanning it after it has grown.
        EXECUTE format(
            'ALTER FUNCTION %I.%I SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off'
            ' SET jit = off SET plan_cache_mode = force_generic_plan', current_schema(), name
        );
    END LOOP;
END $$;

CREATE FUNCTION check_writable() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- It changes no row, but a standby or a read-only role refuses it.
    UPDATE installation SET shards = shards WHERE false;
    RETURN true;
END $$;

-- About how many bytes a JSON value takes as text. Only a compressed one has to be read for that.
CREATE FUNCTION text_size(value anyelement) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        CASE WHEN pg_column_compression(value) IS NULL THEN pg_column_size(value) ELSE octet_length(value::text) END, 0
    )::bigint
$$;

CALL called_from_python('check_writable', 'text_size');
