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
    SELECT r.completed + count(*) FILTER (WHERE t.status = 'completed' AND c.question IS NULL),
        r.failed + count(*) FILTER (WHERE t.status = 'failed' AND c.question IS NULL),
        r.total_tokens + coalesce(sum((t.usage ->> 'total_tokens')::bigint), 0)
    INTO r.completed, r.failed, r.total_tokens
    FROM replay_conversations c, LATERAL (
        SELECT replayed_status(turns) AS status, usage FROM turns WHERE session_pk = c.session_pk OFFSET 0
    ) t
    WHERE c.running_in = r.pk;

    IF r.status = 'running' THEN
        SELECT * INTO asked FROM replays WHERE judged_pk = r.pk;
        SELECT CASE WHEN t.status = 'queued' THEN why_waiting(t, s) ELSE 'retry' END, t.last_error INTO why, error
        FROM replay_conversations c JOIN sessions s ON s.pk = c.session_pk
            JOIN turns t ON t.session_pk = s.pk AND t.seq = s.head_seq
        WHERE c.running_in = coalesce(asked.pk, r.pk) AND (t.last_error IS NOT NULL OR t.waiting_for IS NOT NULL)
        ORDER BY t.last_error IS NULL LIMIT 1;
        IF EXISTS (
            SELECT FROM (
                SELECT coalesce(asked.agent, r.agent)::text
                UNION SELECT question ->> 'agent' FROM replay_conversations WHERE running_in = r.pk
            ) needed (agent)
            WHERE needed.agent IS NOT NULL AND NOT EXISTS (
                SELECT FROM workers WHERE alive_until > clock_timestamp() AND NOT draining AND needed.agent = ANY (agents)
            )
        ) THEN
            why := 'no_worker';
        ELSIF why IS NULL AND asked.pk IS NOT NULL THEN
            why := 'judge';
        END IF;
    END IF;
    RETURN json_build_object(
        'conversations', r.conversations, 'turns', r.turns, 'completed', r.completed, 'failed', r.failed,
        'total_tokens', r.total_tokens, 'waiting_for', why, 'last_error', error
    );
END $$;

CALL called_from_python('replay_progress');
