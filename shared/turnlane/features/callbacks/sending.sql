CREATE FUNCTION delivery_to_send(j jobs) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT row_to_json(claim) FROM (
        SELECT id, url, body, failures, extract(epoch FROM clock_timestamp() - coalesce(resent_at, created_at)) AS age,
            (SELECT trace FROM turns WHERE turns.id = turn_id)
        FROM deliveries WHERE id = j.key
    ) claim);
END $$;

-- Records an attempt. A delivery that stays pending keeps its place at the head of its lane.
-- Returns false if the job's fence has moved, and nothing was written.
CREATE FUNCTION finish_delivery(
    p_job_pk bigint, p_fence integer, p_id text, p_status text, p_retry_in double precision, p_attempt jsonb
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    d record;
BEGIN
    -- The request has been sent, so this waits for the session's lock rather than have it sent again.
    IF NOT take_job(p_job_pk, p_fence, p_wait => true) THEN
        RETURN false;
    END IF;
    UPDATE deliveries SET
        status = p_status,
        failures = failures + (p_status <> 'delivered')::integer,
        attempts = CASE WHEN jsonb_array_length(attempts) < 50 THEN attempts ELSE attempts - 0 END || p_attempt,
        finished_at = CASE WHEN p_status <> 'pending' THEN clock_timestamp() END
    WHERE id = p_id
    RETURNING session_pk, lane, receiver, is_stuck(deliveries) INTO d;
    IF p_status IN ('failed', 'unknown') OR d.is_stuck THEN
        PERFORM recheck_inbox(d.session_pk);
    END IF;
    IF p_status = 'pending' THEN
        PERFORM put_job(d.session_pk, 'callback', p_id, clock_timestamp() + make_interval(secs => p_retry_in), d.receiver);
    ELSE
        PERFORM schedule_lane(d.session_pk, d.lane);
    END IF;
    RETURN true;
END $$;

-- Runs the features' hooks just before a delivery is queued again on request.
CREATE FUNCTION on_delivery_resent(p_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: delivery_resent
END $$;

CALL called_from_python('finish_delivery', 'on_delivery_resent');
