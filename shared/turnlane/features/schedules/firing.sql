CREATE FUNCTION schedule_to_fire(j jobs) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_build_object('event', event, 'cron', cron, 'timezone', timezone, 'hash', hash, 'now', iso(now()))
        FROM schedules JOIN sessions ON pk = session_pk WHERE session_pk = j.session_pk AND key = j.key
    );
END $$;

-- Queues the turn of a due schedule and, in the same transaction, removes it or moves it on to p_next_at.
-- Returns whether the session needs a wake-up.
CREATE FUNCTION fire_schedule(
    p_job_pk bigint, p_fence integer, p_session_pk bigint, p_key text, p_next_at timestamptz,
    p_turn_id text, p_input json, p_agents jsonb, p_default_agent text, p_max_backlog integer
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    sc schedules;
    submitted json;
BEGIN
    IF NOT take_job(p_job_pk, p_fence) THEN
        RETURN false;
    END IF;
    SELECT * INTO s FROM sessions WHERE pk = p_session_pk;
    SELECT * INTO sc FROM schedules WHERE session_pk = s.pk AND key = p_key;

    -- Under the lock that every submit takes, so this turn is never behind a message that should have ended it.
    IF is_overtaken(sc) THEN
        p_next_at := NULL;
    ELSIF s.paused THEN
        -- It stays, with no job until `resume_schedules`.
        RETURN false;
    ELSE
        submitted := submit_turn(s.tenant, s.scope, s.id, s.hash, json_build_object(
            'id', p_turn_id, 'kind', 'reply', 'trigger', 'schedule', 'reply_to', sc.callback_url, 'metadata', sc.metadata,
            'options', CASE WHEN sc.unless_user_writes_after IS NOT NULL THEN '{"unless_user_writes": true}'::json END
        ), p_input, p_agents, p_default_agent, p_max_backlog);
        IF submitted ->> 'outcome' <> 'created' THEN
            PERFORM put_job(s.pk, 'schedule', p_key, try_again_at(sc.at, submitted ->> 'agent'));
            RETURN false;
        END IF;
    END IF;

    IF p_next_at IS NULL THEN
        DELETE FROM schedules WHERE session_pk = s.pk AND key = p_key;
    ELSE
        UPDATE schedules SET at = p_next_at WHERE session_pk = s.pk AND key = p_key;
        PERFORM put_job(s.pk, 'schedule', p_key, p_next_at);
    END IF;
    RETURN coalesce(submitted ->> 'was_idle' = 'true', false);
END $$;

CREATE FUNCTION resume_schedules(p_session_pk bigint) RETURNS void LANGUAGE sql AS $$
    SELECT put_job(session_pk, 'schedule', key, at) FROM schedules
    WHERE session_pk = p_session_pk AND at <= clock_timestamp()
$$;

-- A pause has silenced a schedule's turn, so its event is due again, once. If the turn had called tools, a new one
-- would call them again, so it is left to a resume that answers it.
CREATE FUNCTION put_schedule_back(t turns) RETURNS void LANGUAGE sql AS $$
    SELECT put_schedule(t.session_pk, json_build_object(
        'key', 'schedule_' || substr(t.id, 6), 'event', root.input -> 0 ->> 'content', 'at', t.created_at,
        'unless_user_writes', t.options -> 'unless_user_writes'
    ), t.seq, t.reply_to, t.metadata, t.id)
    FROM turns root WHERE root.id = t.root_id AND root.input -> 0 ->> 'content' <> '' AND NOT has_steps(t)
$$;

CALL called_from_python('fire_schedule');
