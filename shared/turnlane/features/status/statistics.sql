CREATE FUNCTION log_ended_turn(t turns, s sessions) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_log VALUES (
        t.finished_at, coalesce(t.agent, ''), t.status, t.attempts,
        extract(epoch FROM coalesce(t.started_at, t.finished_at) - t.created_at),
        extract(epoch FROM t.finished_at - t.created_at), s.priority > 0, s.pk
    );
END $$;

-- Moves turn_log into the running totals and, but for replays' turns, into the ten-second samples.
CREATE FUNCTION roll_up(p_buckets double precision[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Two roll-ups at once could update the same totals in different orders and deadlock.
    PERFORM pg_advisory_xact_lock(hashtext('turnlane.roll_up'), 0);
    WITH taken AS (
        DELETE FROM turn_log RETURNING *
    ), totals AS (
        INSERT INTO turn_totals AS old
        SELECT agent, status, coalesce((SELECT min(b) FROM unnest(p_buckets) b WHERE b >= seconds), 'infinity'),
            count(*), sum(attempts), sum(wait_seconds), sum(seconds), 0, 0
        FROM taken GROUP BY 1, 2, 3
        ON CONFLICT (agent, status, up_to_seconds) DO UPDATE SET
            turns = old.turns + excluded.turns,
            attempts = old.attempts + excluded.attempts,
            wait_seconds = old.wait_seconds + excluded.wait_seconds,
            seconds = old.seconds + excluded.seconds
    )
    INSERT INTO samples AS old (at, turns, failed, wait_seconds, seconds, max_seconds)
    SELECT date_bin('10 seconds', finished_at, 'epoch'), count(*), count(*) FILTER (WHERE status = 'failed'),
        sum(wait_seconds), sum(seconds), max(seconds)
    FROM taken WHERE NOT replay GROUP BY 1
    ON CONFLICT (at) DO UPDATE SET
        turns = old.turns + excluded.turns,
        failed = old.failed + excluded.failed,
        wait_seconds = old.wait_seconds + excluded.wait_seconds,
        seconds = old.seconds + excluded.seconds,
        max_seconds = greatest(old.max_seconds, excluded.max_seconds);
END $$;

-- Counts the live turns that are queued.
CREATE FUNCTION sample_backlog() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO samples AS old (at, backlog)
    SELECT date_bin('10 seconds', clock_timestamp(), 'epoch'), coalesce(sum(
        -- Most busy sessions have one unfinished turn, and need no look at their turns.
        CASE WHEN last_seq = head_seq THEN (worker IS NULL)::integer
        ELSE (SELECT count(*) FROM turns WHERE session_pk = s.pk AND seq >= s.head_seq AND status = 'queued') END
    ), 0)
    FROM sessions s WHERE ready_at IS NOT NULL AND priority = 0
    ON CONFLICT (at) DO UPDATE SET backlog = greatest(old.backlog, excluded.backlog);
    DELETE FROM samples WHERE at < statement_timestamp() - interval '1 day';
END $$;

CALL called_from_python('roll_up', 'sample_backlog');
