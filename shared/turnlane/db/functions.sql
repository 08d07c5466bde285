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
