-- Queues the turn of a due schedule and, in the same transaction, removes it or moves it on to p_next_at.
-- p_due_at and p_created_at are as the caller read them, so a schedule that has changed since is left alone.
-- Returns null if nothing was done, and otherwise whether the session needs a wake-up.
CREATE FUNCTION fire_schedule(
    p_session_pk bigint, p_key text, p_due_at timestamptz, p_created_at timestamptz, p_next_at timestamptz,
    p_turn_id text, p_input json, p_agents jsonb, p_default_agent text, p_max_backlog integer
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    sc schedules;
    submitted json;
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = p_session_pk FOR NO KEY UPDATE SKIP LOCKED;
    SELECT * INTO sc FROM schedules
    WHERE session_pk = s.pk AND key = p_key AND created_at = p_created_at;
    IF sc.due_at IS DISTINCT FROM p_due_at THEN
        RETURN NULL;
    END IF;
    -- Under the lock that every submit takes, so this turn is never behind a message that should have ended it.
    IF is_overtaken(sc) THEN
        p_next_at := NULL;
    ELSE
        submitted := submit_turn(
            s.tenant, s.scope, s.id, s.hash, p_turn_id, p_input, p_agents, p_default_agent, p_max_backlog,
            p_trigger => 'schedule', p_callback_url => sc.callback_url, p_metadata => sc.metadata,
            p_options => CASE WHEN sc.unless_user_writes_after IS NOT NULL THEN '{"unless_user_writes": true}'::json END
        );
        IF submitted ->> 'outcome' <> 'created' THEN
            UPDATE schedules SET due_at = try_again_at(due_at, submitted ->> 'agent')
            WHERE session_pk = s.pk AND key = p_key;
            RETURN NULL;
        END IF;
    END IF;
    IF p_next_at IS NULL THEN
        DELETE FROM schedules WHERE session_pk = s.pk AND key = p_key;
    ELSE
        UPDATE schedules SET at = p_next_at, due_at = p_next_at WHERE session_pk = s.pk AND key = p_key;
    END IF;
    RETURN coalesce(submitted ->> 'was_idle' = 'true', false);
END $$;

CALL called_from_python('fire_schedule');
