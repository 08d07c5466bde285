-- A replay's counts as they are now, and why it waits, if it does. Needs no lock.
CREATE FUNCTION replay_progress(p_replay_pk bigint) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    r replays;
    asked replays;
    why text;
    error json;
BEGIN
    SELECT * INTO r FROM replays WHERE pk = p_replay_pk;
    -- Erasing a stored session takes its copy out of the replay, and leaves the stored counts as they were.
    IF NOT EXISTS (SELECT FROM replay_conversations WHERE replay_pk = r.pk AND position = 1 AND source_pk IS NULL) THEN
        SELECT count(*) INTO r.conversations FROM replay_conversations WHERE replay_pk = r.pk;
        SELECT count(*), count(*) FILTER (WHERE status = 'completed'), count(*) FILTER (WHERE status = 'failed')
        INTO r.turns, r.completed, r.failed FROM replay_turns WHERE replay_pk = r.pk;
    END IF;
    SELECT r.completed + count(*) FILTER (WHERE t.status = 'completed'),
        r.failed + count(*) FILTER (WHERE t.status = 'failed')
    INTO r.completed, r.failed
    FROM replay_conversations c, LATERAL (SELECT status FROM turns WHERE session_pk = c.session_pk OFFSET 0) t
    WHERE c.running_in = r.pk;

    IF r.status = 'running' THEN
        SELECT * INTO asked FROM replays WHERE judged_pk = r.pk;
        SELECT CASE WHEN t.status = 'queued' THEN why_waiting(t, s) ELSE 'retry' END, t.last_error INTO why, error
        FROM replay_conversations c JOIN sessions s ON s.pk = c.session_pk
            JOIN turns t ON t.session_pk = s.pk AND t.seq = s.head_seq
        WHERE c.running_in = coalesce(asked.pk, r.pk) AND (t.last_error IS NOT NULL OR t.waiting_for IS NOT NULL)
        ORDER BY t.last_error IS NULL LIMIT 1;
        IF NOT EXISTS (
            SELECT FROM workers
            WHERE alive_until > clock_timestamp() AND NOT draining AND coalesce(asked.agent, r.agent) = ANY (agents)
        ) THEN
            why := 'no_worker';
        ELSIF why IS NULL AND asked.pk IS NOT NULL THEN
            why := 'judge';
        END IF;
    END IF;
    RETURN json_build_object(
        'conversations', r.conversations, 'turns', r.turns, 'completed', r.completed, 'failed', r.failed,
        'waiting_for', why, 'last_error', error
    );
END $$;

CALL called_from_python('replay_progress');
