-- Begins the transaction that makes a message a turn. Returns null for a copy of one that already is, and for
-- one that is only overheard and has no session. Otherwise it returns what the new turn depends on.
CREATE FUNCTION admit_message(
    p_tenant text, p_scope text, p_session_id text, p_address text, p_message_id text, p_overheard boolean,
    p_per_hour integer
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    latest turns;
BEGIN
    -- The session may not exist yet, so its row cannot put two first messages in order.
    PERFORM pg_advisory_xact_lock(hashtext('turnlane.channel'), hashtext(p_tenant || p_address));
    SELECT * INTO s FROM sessions WHERE tenant = p_tenant AND scope = p_scope AND id = p_session_id FOR NO KEY UPDATE;
    IF p_overheard AND s.pk IS NULL THEN
        RETURN NULL;
    END IF;
    INSERT INTO channel_events (hash) VALUES (md5(json_build_array(p_tenant, p_address, p_message_id)::text)::uuid)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    -- Only turns that came from the channel count. A decision's or a task's turn has just a copy of an older turn's
    -- metadata.
    SELECT * INTO latest FROM turns WHERE session_pk = s.pk AND options -> 'relayed' IS NOT NULL AND root_id = id
    ORDER BY seq DESC LIMIT 1;
    RETURN json_build_object(
        'agent', s.agent, 'channel_agent', latest.metadata -> 'channel' ->> 'agent',
        'waiting', (
            SELECT metadata -> 'channel' ->> 'person' FROM turns
            WHERE session_pk = s.pk AND seq >= s.head_seq AND finished_at IS NULL ORDER BY seq DESC LIMIT 1
        ),
        -- Only once in p_per_hour turns, so that a session which staff resume is not paused again at once.
        'too_fast', NOT s.paused AND s.last_seq / p_per_hour > (latest.seq - 1) / p_per_hour AND EXISTS (
            SELECT FROM turns WHERE session_pk = s.pk AND seq = s.last_seq - p_per_hour + 1
                AND created_at > clock_timestamp() - interval '1 hour'
        )
    );
END $$;

-- The session's last turn up to p_seq that came from its channel.
CREATE FUNCTION last_message_by(p_session_pk bigint, p_seq integer) RETURNS turns LANGUAGE plpgsql STABLE AS $$
DECLARE
    t turns;
BEGIN
    SELECT * INTO t FROM turns WHERE session_pk = p_session_pk AND seq <= p_seq AND metadata -> 'channel' IS NOT NULL
    ORDER BY seq DESC LIMIT 1;
    RETURN t;
END $$;

-- The person to whom a turn's reply is addressed.
CREATE FUNCTION person_asked(p_turn_id text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT (last_message_by(session_pk, seq)).metadata -> 'channel' ->> 'person' FROM turns WHERE id = p_turn_id
$$;

-- Where to show that the agent is typing. Null unless it is at work on a message, or is about to be.
CREATE FUNCTION typing_to_show(j jobs) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_build_object('address', t.reply_to, 'message_id', t.metadata -> 'channel' ->> 'message_id')
        FROM sessions s, first_unfinished(s.pk, s.head_seq) head, last_message_by(s.pk, s.last_seq) t
        WHERE s.pk = j.session_pk AND head.kind = 'reply' AND head.skipped IS NULL AND t.finished_at IS NULL
            AND coalesce(head.waiting_for, 'merge') IN ('merge', 'file')
            AND t.created_at > clock_timestamp() - interval '5 minutes'
    );
END $$;

-- Queues the job that shows the customer that the agent is typing.
CREATE FUNCTION begin_typing(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The job waits a moment, because a reply that comes at once needs no sign of typing.
    PERFORM put_job(p_session_pk, 'typing', '', clock_timestamp() + interval '0.3 seconds');
END $$;

CALL called_from_python('admit_message', 'person_asked');
