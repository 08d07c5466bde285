CREATE FUNCTION callback_body(p_type text, p_at timestamptz, p_data text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('{"type":"%s","timestamp":"%s","data":%s}', p_type, iso(p_at), p_data)
$$;

-- Queues a callback to p_url about p_subject, which is the id of a turn, a replay or an inbox item. A session's
-- callbacks to one URL are sent in the order of p_seq, which by default puts this one last.
-- The caller holds the session's lock.
CREATE FUNCTION owe_callback(
    p_session_pk bigint, p_id text, p_subject text, p_url text, p_type text, p_at timestamptz, p_data text,
    p_seq integer DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    its_lane bigint;
BEGIN
    IF p_seq IS NULL THEN
        SELECT coalesce(max(turn_seq) + 1, 0) INTO p_seq FROM deliveries WHERE session_pk = p_session_pk;
    END IF;
    INSERT INTO deliveries (id, session_pk, tenant, scope, turn_id, turn_seq, type, url, body)
    SELECT p_id, pk, tenant, scope, p_subject, p_seq, p_type, p_url, callback_body(p_type, p_at, p_data)
    FROM sessions WHERE pk = p_session_pk
    RETURNING lane INTO its_lane;
    PERFORM schedule_lane(p_session_pk, its_lane);
END $$;

CREATE FUNCTION owe_turns_callback(t turns, p_turn text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM owe_callback(
        t.session_pk, 'dlv_' || substr(t.id, 6), t.id, t.reply_to, 'turn.' || t.status, t.finished_at, p_turn, t.seq
    );
END $$;

-- Gives a job to the next delivery of one of the session's URLs, unless one has it. That waits for every earlier turn
-- with the URL, or the cancel of a queued turn would be announced before the reply to the turn ahead of it.
CREATE FUNCTION schedule_lane(p_session_pk bigint, p_lane bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM jobs WHERE session_pk = p_session_pk AND kind = 'callback'
            AND (SELECT lane FROM deliveries WHERE id = key) = p_lane
    ) THEN
        PERFORM recheck_inbox(p_session_pk) FROM stuck_delivery(p_session_pk, p_lane);
        RETURN;
    END IF;
    PERFORM put_job(p_session_pk, 'callback', d.id, clock_timestamp(), d.receiver) FROM (
        SELECT id, receiver, turn_seq, url FROM deliveries
        WHERE session_pk = p_session_pk AND lane = p_lane AND status = 'pending' ORDER BY turn_seq LIMIT 1
    ) d WHERE NOT EXISTS (
        SELECT FROM turns t
        WHERE t.session_pk = p_session_pk AND t.seq >= (SELECT head_seq FROM sessions WHERE pk = p_session_pk)
            AND t.seq < d.turn_seq AND t.finished_at IS NULL AND t.reply_to = d.url
    );
END $$;

CREATE FUNCTION redact_deliveries(p_turn_id text) RETURNS void LANGUAGE sql AS $$
    UPDATE deliveries d SET body = callback_body(d.type, t.finished_at, turn_json(t, s))
    FROM turns t JOIN sessions s ON s.pk = t.session_pk WHERE t.id = p_turn_id AND d.turn_id = p_turn_id
$$;

CALL called_from_python('owe_callback', 'schedule_lane');
