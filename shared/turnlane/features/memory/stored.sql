-- Locks a scope's memory for a writer, until its transaction ends. A row's lock would not do, since a new key has no
-- row.
CREATE FUNCTION lock_memory(p_tenant text, p_scope text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtext('turnlane.memory'), hashtext(json_build_array(p_tenant, p_scope)::text))
$$;

CREATE FUNCTION memory_key_hash(p_key text) RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT encode(substr(sha256(convert_to(p_key, 'UTF8')), 1, 16), 'hex')::uuid
$$;

-- Keeps a key's value for replays, just before a write at p_at. A key that is removed leaves none of its values behind.
CREATE FUNCTION keep_past_value(p_tenant text, p_scope text, p_hash uuid, p_removes boolean, p_at timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF p_removes THEN
        UPDATE past_memory SET value = NULL
        WHERE tenant = p_tenant AND scope = p_scope AND key_hash = p_hash AND value IS NOT NULL;
    END IF;
    INSERT INTO past_memory (tenant, scope, key_hash, since, until, value)
    SELECT p_tenant, p_scope, p_hash, m.updated_at, p_at,
        CASE WHEN NOT p_removes AND octet_length(m.value::text) <= 16384 THEN m.value END
    FROM (SELECT) one LEFT JOIN memory m ON m.tenant = p_tenant AND m.scope = p_scope AND m.key_hash = p_hash
    WHERE (m.key IS NOT NULL OR NOT p_removes)
        AND EXISTS (SELECT FROM sessions WHERE tenant = p_tenant AND scope = p_scope);
END $$;

-- Sets one key. A null value removes the key, and then returns whether it was there. No turn from before p_as_of, which
-- is by default now, can replace the value. Nor can it bring a removed key back, unless p_may_return.
CREATE FUNCTION write_memory(
    p_tenant text, p_scope text, p_key text, p_value json,
    p_as_of timestamptz DEFAULT NULL, p_may_return boolean DEFAULT false, p_at timestamptz DEFAULT NULL
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    hashed uuid := memory_key_hash(p_key);
    was_there boolean;
BEGIN
    PERFORM lock_memory(p_tenant, p_scope);
    p_as_of := coalesce(p_as_of, clock_timestamp());
    PERFORM keep_past_value(p_tenant, p_scope, hashed, p_value IS NULL, coalesce(p_at, clock_timestamp()));
    IF p_value IS NOT NULL THEN
        INSERT INTO memory (tenant, scope, key_hash, key, value, as_of)
        VALUES (p_tenant, p_scope, hashed, p_key, p_value, p_as_of)
        ON CONFLICT (tenant, scope, key_hash) DO UPDATE
        SET value = excluded.value, updated_at = excluded.updated_at, as_of = excluded.as_of;
        RETURN true;
    END IF;
    DELETE FROM memory WHERE tenant = p_tenant AND scope = p_scope AND key_hash = hashed;
    was_there := FOUND;
    IF was_there AND NOT p_may_return AND EXISTS (SELECT FROM sessions WHERE tenant = p_tenant AND scope = p_scope) THEN
        INSERT INTO memory_removals VALUES (p_tenant, p_scope, hashed, p_as_of)
        ON CONFLICT (tenant, scope, key_hash) DO UPDATE SET as_of = excluded.as_of;
    END IF;
    RETURN was_there;
END $$;

CALL called_from_python('lock_memory', 'write_memory');
