-- Books the next free moment under p_key, and returns the seconds until then.
CREATE FUNCTION book_send(p_key text, p_gap double precision) RETURNS double precision LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    gap interval := make_interval(secs => p_gap);
    booked timestamptz;
BEGIN
    -- Losing a booking in a crash only risks a 429.
    SET LOCAL synchronous_commit = off;
    INSERT INTO channel_paces AS old VALUES (md5(p_key)::uuid, moment + gap)
    ON CONFLICT (hash) DO UPDATE SET next_at = greatest(old.next_at, moment) + gap RETURNING next_at - gap INTO booked;
    RETURN extract(epoch FROM booked - moment);
END $$;

-- The parts that were sent, or may have been.
CREATE FUNCTION spent_part_numbers(p_id text) RETURNS integer[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT number FROM channel_parts WHERE delivery_id = p_id)
$$;

-- Forgets the parts that are to be sent again, when staff resend a delivery. A part that may have arrived is repeated
-- only if the delivery's status told them so.
CREATE FUNCTION reopen_parts(p_id text) RETURNS void LANGUAGE sql AS $$
    DELETE FROM channel_parts p USING deliveries d WHERE delivery_id = p_id AND d.id = p_id
        AND CASE d.status WHEN 'delivered' THEN true WHEN 'unknown' THEN p.status <> 'sent' ELSE p.status = 'failed' END
$$;

-- Notes that a part is about to be sent. Returns false if the job is another worker's now.
CREATE FUNCTION begin_part(p_job_pk bigint, p_fence integer, p_id text, p_number integer) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE pk = (SELECT session_pk FROM jobs WHERE pk = p_job_pk) FOR NO KEY UPDATE;
    -- With this lock, whoever claims the job next sees the row.
    PERFORM FROM jobs WHERE pk = p_job_pk AND fence = p_fence FOR SHARE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO channel_parts (delivery_id, number, begun_by) VALUES (p_id, p_number, p_job_pk || ':' || p_fence)
    -- This call is repeated if its answer is lost.
    ON CONFLICT DO NOTHING;
    RETURN true;
END $$;

-- What a delivery's parts add up to, once no more are to be sent. One that is still "sending" has lost its worker.
CREATE FUNCTION outcome_of_parts(p_id text, OUT outcome text, OUT cause json) LANGUAGE plpgsql AS $$
BEGIN
    SELECT CASE WHEN status = 'failed' THEN 'failed' ELSE 'unknown' END, coalesce(error, json_build_object(
        'code', 'worker_lost', 'message', 'The worker stopped while it was sending this.'
    )) INTO outcome, cause
    FROM channel_parts WHERE delivery_id = p_id AND status <> 'sent' ORDER BY status <> 'failed', number LIMIT 1;
    outcome := coalesce(outcome, 'delivered');
END $$;

-- Stores what became of one try at sending a part. p_begun_by names the try. The status "not_sent" removes the row, so
-- that the part is tried again. The platform may also report on a part, at any time, and then p_tenant and p_address
-- say which channel the report came from. A delivery that has ended changes its status to match.
CREATE FUNCTION settle_part(
    p_id text, p_number integer, p_begun_by text, p_status text, p_error json DEFAULT NULL,
    p_tenant text DEFAULT NULL, p_address text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    d deliveries;
    now record;
BEGIN
    PERFORM FROM sessions WHERE pk = (SELECT session_pk FROM deliveries WHERE id = p_id) FOR NO KEY UPDATE;
    SELECT * INTO d FROM deliveries
    WHERE id = p_id AND (p_tenant IS NULL OR (tenant = p_tenant AND starts_with(url, p_address)));
    IF p_status = 'not_sent' THEN
        PERFORM FROM jobs WHERE session_pk = d.session_pk AND pk || ':' || fence = p_begun_by FOR SHARE;
        -- If the job is another worker's now, that one has passed over this part, and would call the delivery complete.
        -- So the part is marked as failed.
        p_status := CASE WHEN FOUND THEN p_status ELSE 'failed' END;
    END IF;
    -- Reports come in any order, and before or after the sender's own news. A failure is the last word.
    UPDATE channel_parts SET status = p_status, error = p_error
    WHERE delivery_id = d.id AND number = p_number AND begun_by = p_begun_by AND CASE p_status
        WHEN 'failed' THEN status <> 'failed' WHEN 'sent' THEN status IN ('sending', 'unknown') ELSE status = 'sending' END;
    IF NOT FOUND THEN
        RETURN;
    ELSIF p_status = 'not_sent' THEN
        DELETE FROM channel_parts WHERE delivery_id = d.id AND number = p_number;
    ELSIF d.status IN ('delivered', 'unknown') THEN
        SELECT * INTO now FROM outcome_of_parts(d.id);
        UPDATE deliveries SET status = now.outcome, attempts = attempts || jsonb_build_object(
            'at', iso(clock_timestamp()), 'duration_ms', 0, 'status_code', NULL, 'error', now.cause
        ) WHERE id = d.id AND status <> now.outcome;
        PERFORM recheck_inbox(d.session_pk);
    END IF;
END $$;

-- Ends a delivery whose parts have all been tried. Returns its status, or null if the job's fence has moved.
CREATE FUNCTION finish_parts(p_job_pk bigint, p_fence integer, p_id text, p_attempt jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    now record;
BEGIN
    PERFORM FROM sessions WHERE pk = (SELECT session_pk FROM jobs WHERE pk = p_job_pk) FOR NO KEY UPDATE;
    SELECT * INTO now FROM outcome_of_parts(p_id);
    RETURN CASE WHEN finish_delivery(
        p_job_pk, p_fence, p_id, now.outcome, NULL, p_attempt || jsonb_build_object('error', now.cause)
    ) THEN now.outcome END;
END $$;

CALL called_from_python('book_send', 'spent_part_numbers', 'begin_part', 'settle_part', 'finish_parts');
