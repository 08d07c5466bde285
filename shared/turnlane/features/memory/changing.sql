-- A turn's changes to memory. p_change is `Change.as_effect` of runtime/memory_changes.py. A step that release
-- 0.2.0 saved has only [value], or [] for a removal. Everywhere here, a null value is a key that is not there.

-- Locks the scope's memory, and gives a key's value as the turn now finds it. `is_older` is whether the key has been
-- written or removed by something newer than the turn. `as_of` is the later of the two times.
CREATE FUNCTION find_in_memory(
    t turns, s sessions, p_key text, OUT stored json, OUT is_older boolean, OUT as_of timestamptz
) LANGUAGE plpgsql AS $$
DECLARE
    hashed uuid := memory_key_hash(p_key);
    -- A retry is as old as the turn that it repeats.
    submitted timestamptz := coalesce((SELECT created_at FROM turns WHERE id = t.root_id), t.created_at);
    written timestamptz;
BEGIN
    PERFORM lock_memory(s.tenant, s.scope);
    SELECT m.value, coalesce(m.as_of, m.updated_at) INTO stored, written FROM memory m
    WHERE m.tenant = s.tenant AND m.scope = s.scope AND m.key_hash = hashed;
    IF NOT FOUND THEN
        SELECT r.as_of INTO written FROM memory_removals r
        WHERE r.tenant = s.tenant AND r.scope = s.scope AND r.key_hash = hashed;
    END IF;
    is_older := coalesce(written > submitted, false);
    as_of := greatest(written, submitted);
END $$;

-- Whether a key that the turn read and changed has been changed by something else meanwhile, so that the attempt has to
-- run again. That cannot help if the key was removed, so such a change is dropped.
CREATE FUNCTION memory_has_moved_on(t turns, s sessions, p_key text, p_change json) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    latest record;
BEGIN
    IF p_change -> 1 -> 'needs_base' IS NULL THEN
        RETURN false;
    END IF;
    latest := find_in_memory(t, s, p_key);
    RETURN latest.stored::jsonb IS DISTINCT FROM (p_change -> 1 -> 'base')::jsonb
        AND NOT (latest.is_older AND latest.stored IS NULL);
END $$;

-- Commits a turn's change to one key. An edit is merged with what is stored, and a plain write gives way to a newer
-- one. A replay changes only its own copy.
CREATE FUNCTION change_memory(t turns, s sessions, p_key text, p_change json) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    wanted json := CASE WHEN p_change -> 1 -> 'removed' IS NULL THEN p_change -> 0 END;
    is_edit boolean := p_change -> 1 -> 'is_edit' IS NOT NULL;
    latest record;
BEGIN
    IF t.options ->> 'is_replay' = 'true' THEN
        INSERT INTO replay_memory
        VALUES (s.pk, p_key, json_build_array(
            wanted, json_build_object('removed', wanted IS NULL, 'at', t.options -> 'first_ended_at')
        ))
        ON CONFLICT (session_pk, key) DO UPDATE SET change = excluded.change;
        RETURN t;
    END IF;
    latest := find_in_memory(t, s, p_key);
    IF latest.is_older AND (latest.stored IS NULL OR NOT is_edit) THEN
        RETURN t;
    ELSIF is_edit THEN
        wanted := merged_value(latest.stored, p_change -> 1 -> 'base', wanted, latest.is_older, false);
    END IF;
    PERFORM write_memory(s.tenant, s.scope, p_key, wanted, latest.as_of, is_edit, t.finished_at);
    RETURN t;
END $$;

-- p_stored with the change from p_base to p_new. Where both cannot be kept, the newer one is.
CREATE FUNCTION merged_value(p_stored json, p_base json, p_new json, p_is_older boolean, p_nested boolean)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    kinds text[] := array_remove(ARRAY[json_typeof(p_stored), json_typeof(p_base), json_typeof(p_new)], NULL);
    difference numeric;
    total numeric;
BEGIN
    IF p_stored::jsonb IS NOT DISTINCT FROM p_base::jsonb THEN
        RETURN p_new;
    ELSIF p_new::jsonb IS NOT DISTINCT FROM p_base::jsonb OR coalesce(p_stored, p_new) IS NULL THEN
        RETURN p_stored;
    ELSIF p_new IS NOT NULL AND 'number' = ALL (kinds) THEN
        difference := p_new::text::numeric - coalesce(p_base::text::numeric, 0);
        total := coalesce(p_stored::text::numeric, 0) + difference;
        -- Nothing shows whether a number within an object was read, so only a count is taken for a sum.
        IF NOT p_nested OR abs(difference) = 1 THEN
            -- With more digits than a float has, it would never equal the base of a later change.
            RETURN CASE WHEN scale(total) > 0 AND abs(total) BETWEEN 1e-300 AND 1e300
                THEN to_json(total::double precision) ELSE to_json(total) END;
        END IF;
    ELSIF 'array' = ALL (kinds) THEN
        RETURN merged_list(p_stored, p_base, p_new);
    ELSIF 'object' = ALL (kinds) THEN
        RETURN (
            SELECT coalesce(json_object_agg(key, item ORDER BY stored.ordinality, wanted.ordinality), '{}')
            FROM json_each(p_stored) WITH ORDINALITY stored
            FULL JOIN json_each(p_new) WITH ORDINALITY wanted USING (key)
            LEFT JOIN json_each(p_base) base USING (key)
            CROSS JOIN merged_value(stored.value, base.value, wanted.value, p_is_older, true) item
            WHERE item IS NOT NULL
        );
    END IF;
    RETURN CASE WHEN p_is_older THEN p_stored ELSE p_new END;
END $$;

-- Merges a change to a list. An append is added as it is. Any other change is taken for the items that it removes and
-- those that it adds.
CREATE FUNCTION merged_list(p_stored json, p_base json, p_new json) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    base jsonb[] := ARRAY(SELECT jsonb_array_elements(p_base::jsonb));
    wanted jsonb[] := ARRAY(SELECT jsonb_array_elements(p_new::jsonb));
    is_append boolean := wanted[1 : cardinality(base)] = base;
BEGIN
    RETURN (SELECT coalesce(json_agg(item ORDER BY part, place), '[]') FROM (
        SELECT 1, item, place FROM json_array_elements(p_stored) WITH ORDINALITY kept (item, place)
        WHERE is_append OR item::jsonb = ANY (wanted) OR item::jsonb <> ALL (base)
        UNION ALL
        SELECT 2, item, place FROM json_array_elements(p_new) WITH ORDINALITY added (item, place)
        WHERE CASE WHEN is_append THEN place > cardinality(base) ELSE item::jsonb <> ALL (base) END
    ) items (part, item, place));
END $$;
