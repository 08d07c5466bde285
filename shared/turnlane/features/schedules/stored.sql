CREATE FUNCTION user_wrote_after(p_session_pk bigint, p_seq integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM turns
        WHERE session_pk = p_session_pk AND seq > p_seq AND trigger IN ('message', 'approval')
            AND EXISTS (SELECT FROM json_array_elements(input) message WHERE message ->> 'role' = 'user')
    );
END $$;

-- Whether the schedule has `unless_user_writes`, and the user has written since. This is worked out when it is needed,
-- so that a submit has no schedule to update.
CREATE FUNCTION is_overtaken(sc schedules) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN sc.unless_user_writes_after IS NOT NULL AND user_wrote_after(sc.session_pk, sc.unless_user_writes_after);
END $$;

-- Skips a schedule's turn if the user has written since it was queued. A reminder that waited for a worker or a retry
-- must not reach a customer who has come back meanwhile.
CREATE FUNCTION skip_if_overtaken(t turns) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    IF t.skipped IS NULL AND t.options ->> 'unless_user_writes' = 'true' AND user_wrote_after(t.session_pk, t.seq) THEN
        UPDATE turns SET skipped = 'user_wrote' WHERE id = t.id RETURNING * INTO t;
    END IF;
    RETURN t;
END $$;

CREATE FUNCTION drop_schedule(p_session_pk bigint, p_key text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM schedules WHERE session_pk = p_session_pk AND key = p_key;
    PERFORM drop_job(p_session_pk, 'schedule', p_key);
END $$;

CREATE FUNCTION drop_turns_schedules(p_session_pk bigint, p_turn_id text) RETURNS void LANGUAGE sql AS $$
    SELECT drop_schedule(session_pk, key) FROM schedules WHERE session_pk = p_session_pk AND turn_id = p_turn_id
$$;

-- Drops the schedules that replaced turns have set, since the turn that replaces them sets its own. A tool call is not
-- made again, so what it has set stays.
CREATE FUNCTION drop_replaced_schedules(p_session_pk bigint, p_by text) RETURNS void LANGUAGE sql AS $$
    SELECT drop_schedule(session_pk, key) FROM schedules WHERE session_pk = p_session_pk AND NOT of_call
        AND (SELECT replaced_by FROM turns WHERE id = turn_id) = p_by
$$;

-- Stores a schedule with its job, in place of any with the same key. p_new is what `NewSchedule.stored` gives. The
-- caller holds the session's lock.
CREATE FUNCTION put_schedule(
    p_session_pk bigint, p_new json, p_seq integer, p_callback_url text, p_metadata json, p_turn_id text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    first_at timestamptz := coalesce(
        (p_new ->> 'at')::timestamptz,
        clock_timestamp() + make_interval(secs => (p_new ->> 'in_seconds')::double precision)
    );
BEGIN
    PERFORM drop_schedule(session_pk, key) FROM schedules sc
    WHERE session_pk = p_session_pk AND (key = p_new ->> 'key' OR is_overtaken(sc));
    INSERT INTO schedules (
        session_pk, key, event, at, cron, timezone, unless_user_writes_after, callback_url, metadata, turn_id, of_call
    ) VALUES (
        p_session_pk, p_new ->> 'key', p_new ->> 'event', first_at, p_new ->> 'cron', p_new ->> 'timezone',
        CASE WHEN p_new ->> 'unless_user_writes' = 'true' THEN p_seq END, p_callback_url, p_metadata, p_turn_id,
        p_new ->> 'of_call' IS NOT DISTINCT FROM 'true'
    );
    PERFORM put_job(p_session_pk, 'schedule', p_new ->> 'key', first_at);
END $$;

-- Commits a schedule that a turn has set or removed. A message that came while the turn ran counts for
-- `unless_user_writes`.
CREATE FUNCTION change_schedule(t turns, s sessions, p_key text, p_change json) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    IF t.options ->> 'is_replay' = 'true' THEN
        RETURN t;
    ELSIF p_change -> 0 IS NULL THEN
        PERFORM drop_schedule(s.pk, p_key);
    ELSE
        PERFORM put_schedule(s.pk, p_change -> 0, t.seq, NULL, t.metadata, t.id);
    END IF;
    RETURN t;
END $$;

CALL called_from_python('is_overtaken', 'drop_schedule', 'put_schedule');
