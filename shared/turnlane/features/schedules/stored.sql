CREATE FUNCTION user_wrote_after(p_session_pk bigint, p_seq integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM turns
        WHERE session_pk = p_session_pk AND seq > p_seq AND trigger = 'message'
            AND EXISTS (SELECT FROM json_array_elements(input) message WHERE message ->> 'role' = 'user')
    );
END $$;

-- Nothing is done to a schedule when the user writes, so a submit costs no more, and one by an earlier release
-- counts too.
CREATE FUNCTION is_overtaken(sc schedules) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN sc.unless_user_writes_after IS NOT NULL AND user_wrote_after(sc.session_pk, sc.unless_user_writes_after);
END $$;

-- p_new is what `NewSchedule.stored` gives. The caller holds the session's lock.
CREATE FUNCTION put_schedule(
    p_session_pk bigint, p_new json, p_seq integer, p_callback_url text, p_metadata json, p_turn_id text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    first_at timestamptz := coalesce(
        (p_new ->> 'at')::timestamptz,
        clock_timestamp() + make_interval(secs => (p_new ->> 'in_seconds')::double precision)
    );
BEGIN
    DELETE FROM schedules sc WHERE session_pk = p_session_pk AND (key = p_new ->> 'key' OR is_overtaken(sc));
    INSERT INTO schedules (
        session_pk, key, event, at, due_at, cron, timezone, unless_user_writes_after, callback_url, metadata, turn_id
    ) VALUES (
        p_session_pk, p_new ->> 'key', p_new ->> 'event', first_at, first_at, p_new ->> 'cron', p_new ->> 'timezone',
        CASE WHEN p_new ->> 'unless_user_writes' = 'true' THEN p_seq END, p_callback_url, p_metadata, p_turn_id
    );
END $$;

-- For a turn that is ending. A message that came while it ran counts for `unless_user_writes`.
CREATE FUNCTION change_schedule(t turns, p_key text, p_new json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF p_new IS NULL THEN
        DELETE FROM schedules WHERE session_pk = t.session_pk AND key = p_key;
    ELSE
        PERFORM put_schedule(t.session_pk, p_new, t.seq, t.callback_url, t.metadata, t.id);
    END IF;
END $$;

CALL called_from_python('is_overtaken', 'put_schedule');
