-- A null value removes the key. Returns whether anything was there to remove.
CREATE FUNCTION write_memory(p_tenant text, p_scope text, p_key text, p_value json) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    hashed uuid := encode(substr(sha256(convert_to(p_key, 'UTF8')), 1, 16), 'hex');
BEGIN
    IF p_value IS NULL THEN
        DELETE FROM memory WHERE tenant = p_tenant AND scope = p_scope AND key_hash = hashed;
    ELSE
        INSERT INTO memory VALUES (p_tenant, p_scope, hashed, p_key, p_value)
        ON CONFLICT (tenant, scope, key_hash) DO UPDATE SET value = excluded.value, updated_at = excluded.updated_at;
    END IF;
    RETURN FOUND;
END $$;

-- For a turn that is ending. p_change is [value], or [] for a removal.
CREATE FUNCTION change_memory(t turns, s sessions, p_key text, p_change json) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    IF t.options ->> 'is_replay' = 'true' THEN
        INSERT INTO replay_memory VALUES (s.pk, p_key, p_change)
        ON CONFLICT (session_pk, key) DO UPDATE SET change = excluded.change;
    ELSE
        PERFORM write_memory(s.tenant, s.scope, p_key, p_change -> 0);
    END IF;
    RETURN t;
END $$;

CALL called_from_python('write_memory');
