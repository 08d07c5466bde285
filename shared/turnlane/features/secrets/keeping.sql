-- Takes the sealed values out of a turn that is being accepted, so that no row of a turn ever has them.
CREATE FUNCTION keep_secrets(t turns, s sessions) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    seconds double precision := t.options -> 'secrets' -> 'seconds' ->> coalesce(t.agent, s.agent);
BEGIN
    INSERT INTO session_secrets (session_pk, name, sealed, expires_at)
    SELECT s.pk, key, value, clock_timestamp() + make_interval(secs => seconds)
    FROM json_each_text(t.options -> 'secrets' -> 'sealed')
    ON CONFLICT (session_pk, name) DO UPDATE SET sealed = excluded.sealed, expires_at = excluded.expires_at;
    SELECT json_object_agg(key, value) INTO t.options FROM json_each(t.options) WHERE key <> 'secrets';
    RETURN t;
END $$;

CREATE FUNCTION secrets_of(p_session_pk bigint) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_object_agg(name, CASE WHEN expires_at > clock_timestamp() THEN sealed END)
        FROM session_secrets WHERE session_pk = p_session_pk
    );
END $$;
