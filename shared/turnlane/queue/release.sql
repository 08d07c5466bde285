-- The caller of each of these holds the session's row lock.

CREATE FUNCTION first_unfinished(p_session_pk bigint, p_head_seq integer) RETURNS turns
LANGUAGE plpgsql AS $$
DECLARE
    head turns;
BEGIN
    SELECT * INTO head FROM turns
    WHERE session_pk = p_session_pk AND seq >= p_head_seq AND finished_at IS NULL
    ORDER BY seq LIMIT 1;
    RETURN head;
END $$;

-- Drops the lease, if there is one, and works out when the session next needs a worker.
-- Returns the seconds until then, or null if it has no unfinished turn.
CREATE FUNCTION release_session(p_session_pk bigint, p_head_seq integer) RETURNS double precision
LANGUAGE plpgsql AS $$
BEGIN
    RETURN release_for(p_session_pk, first_unfinished(p_session_pk, p_head_seq), NULL, NULL);
END $$;

-- With p_position it also marks the history's new end, which saves a finishing turn an UPDATE.
CREATE FUNCTION release_for(p_session_pk bigint, head turns, p_position integer, p_seal text)
RETURNS double precision LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    ready timestamptz;
BEGIN
    UPDATE sessions SET
        fence = fence + 1,
        worker = NULL,
        last_position = coalesce(p_position, last_position),
        seal = CASE WHEN p_position IS NULL THEN seal ELSE p_seal END,
        head_seq = coalesce(head.seq, last_seq + 1),
        -- A session that is already waiting keeps its place, or steady submits would starve it.
        ready_at = CASE WHEN head.seq IS NOT NULL
            THEN greatest(head.not_before, least(CASE WHEN worker IS NULL THEN ready_at END, moment)) END,
        ready_agent = needed_agent(head),
        expires_at = coalesce(
            moment + make_interval(secs => expire_after_seconds), CASE WHEN own_expiry THEN expires_at END
        ),
        updated_at = moment
    WHERE pk = p_session_pk
    RETURNING ready_at INTO ready;
    RETURN extract(epoch FROM ready - moment);
END $$;

CALL called_from_python('release_session');
