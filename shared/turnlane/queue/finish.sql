-- Every write by an attempt starts here. Returns the locked session, or a null row if the fence has moved:
-- a frozen worker may wake after its successor has claimed the session.
CREATE FUNCTION lock_if_fence(p_session_pk bigint, p_fence bigint) RETURNS sessions
LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = p_session_pk AND fence = p_fence FOR NO KEY UPDATE;
    RETURN s;
END $$;

-- Whether this session can be written to without waiting for a lock. Locking the tables to find out could
-- deadlock with a migration.
CREATE FUNCTION is_unlocked(p_session_pk bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM pg_locks JOIN pg_class ON pg_class.oid = relation
        WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND relnamespace = 'turnlane'::regnamespace
            AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
    ) THEN
        RETURN false;
    END IF;
    PERFORM FROM sessions WHERE pk = p_session_pk FOR NO KEY UPDATE;
    RETURN true;
END $$;

-- Each effect is "kind:key": change. Sessions that change the same rows lock them in this order.
CREATE FUNCTION each_effect(p_effects json) RETURNS TABLE (kind text, key text, change json)
LANGUAGE sql IMMUTABLE AS $$
    SELECT split_part(e.key, ':', 1), substr(e.key, strpos(e.key, ':') + 1), e.value
    FROM json_each(p_effects) e ORDER BY e.key COLLATE "C"
$$;

-- Commits what a step or a turn did outside its session's state. Returns the turn as it then is.
CREATE FUNCTION commit_effects(t turns, s sessions, p_effects json) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    effect record;
BEGIN
    FOR effect IN SELECT * FROM each_effect(p_effects) LOOP
        t := on_effect(t, s, effect.kind, effect.key, effect.change);
    END LOOP;
    RETURN t;
END $$;

-- Commits the effects that an ended turn's steps still hold, and hides its unshown calls. Returns the turn.
CREATE FUNCTION end_steps(t turns, s sessions) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    step record;
BEGIN
    FOR step IN
        SELECT id, pending_effects FROM steps
        WHERE session_pk = s.pk AND root_id = t.root_id AND pending_effects IS NOT NULL ORDER BY finished_at
    LOOP
        t := commit_effects(t, s, step.pending_effects);
        UPDATE steps SET effects = pending_effects, pending_effects = NULL
        WHERE session_pk = s.pk AND root_id = t.root_id AND id = step.id;
    END LOOP;
    PERFORM hide_unshown_calls(t);
    RETURN t;
END $$;

-- Gives the unfinished turns from p_first to p_last their final status, and tells the features.
-- A turn that was merged into another gets no output. Returns [[id, turn as text], ...].
CREATE FUNCTION end_turns(
    p_session_pk bigint, p_first integer, p_last integer, p_status text, p_error json DEFAULT NULL,
    p_output json DEFAULT NULL, p_output_text text DEFAULT NULL, p_incomplete text DEFAULT NULL,
    p_output_json json DEFAULT NULL, p_usage json DEFAULT NULL, p_cost double precision DEFAULT NULL,
    p_state json DEFAULT NULL, p_state_delta json DEFAULT NULL, p_effects json DEFAULT NULL,
    p_prompt_changes json DEFAULT NULL
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    t turns;
    turn text;
    ended json[] := '{}';
    found_state json;
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = p_session_pk;
    -- A state that was set from outside is on no turn yet. The next to end in its order takes it, however it ends.
    IF NOT s.state_on_turn AND p_first <= s.head_seq THEN
        found_state := s.state;
    END IF;
    IF p_state IS NOT NULL OR found_state IS NOT NULL THEN
        UPDATE sessions SET state = coalesce(p_state, state), state_on_turn = true WHERE pk = s.pk;
    END IF;
    FOR t IN
        WITH changed AS (
            UPDATE turns SET
                status = p_status,
                error = p_error,
                output = CASE WHEN merged_into IS NULL THEN p_output WHEN p_status = 'completed' THEN '[]' END,
                output_text = CASE WHEN merged_into IS NULL THEN p_output_text END,
                incomplete = CASE WHEN merged_into IS NULL THEN p_incomplete END,
                output_json = CASE WHEN merged_into IS NULL THEN p_output_json END,
                prompt_changes = CASE WHEN merged_into IS NULL THEN p_prompt_changes END,
                usage = coalesce(CASE WHEN merged_into IS NULL THEN p_usage END, usage),
                cost = coalesce(CASE WHEN merged_into IS NULL THEN p_cost END, cost),
                state = coalesce(
                    CASE WHEN seq = p_last AND p_state_delta IS NULL THEN p_state END,
                    CASE WHEN seq = p_first THEN found_state END
                ),
                state_delta = CASE WHEN seq = p_last THEN p_state_delta END,
                finished_at = clock_timestamp()
            WHERE session_pk = s.pk AND seq BETWEEN p_first AND p_last AND finished_at IS NULL
            RETURNING *
        )
        SELECT * FROM changed ORDER BY seq
    LOOP
        DELETE FROM progress WHERE session_pk = s.pk AND seq = t.seq;
        IF FOUND OR t.root_id <> t.id THEN
            t := end_steps(t, s);
        END IF;
        IF p_effects IS NOT NULL AND t.merged_into IS NULL THEN
            t := commit_effects(t, s, p_effects);
        END IF;
        -- Turns of a lower priority are not announced.
        turn := CASE WHEN s.priority = 0 OR t.reply_to IS NOT NULL THEN turn_json(t, s) ELSE '' END;
        ended := ended || json_build_array(t.id, turn);
        PERFORM on_turn_ended(t, s, turn);
    END LOOP;
    RETURN to_json(ended);
END $$;

-- Commits the running turn's messages, state, last model calls, status and effects. Then claims the session's next
-- turn, if p_worker is given, or releases the session. Returns null if the fence has moved.
-- If steps have ended late since the claim, and are not in p_applied, it commits nothing and returns them as "late".
-- If an effect is based on something that has changed, it commits nothing and returns "outdated".
CREATE FUNCTION finish_turn(
    p_session_pk bigint, p_fence bigint, p_last_seq integer, p_status text,
    p_messages jsonb DEFAULT NULL, p_seal text DEFAULT NULL, p_output json DEFAULT NULL,
    p_output_text text DEFAULT NULL, p_output_json json DEFAULT NULL, p_incomplete text DEFAULT NULL,
    p_steps json DEFAULT NULL, p_error json DEFAULT NULL, p_state json DEFAULT NULL, p_state_delta json DEFAULT NULL,
    p_window_state json DEFAULT NULL, p_prompt_changes json DEFAULT NULL,
    p_effects json DEFAULT NULL, p_applied text[] DEFAULT '{}', p_record json DEFAULT NULL, p_question json DEFAULT NULL,
    p_worker text DEFAULT NULL, p_agents text[] DEFAULT NULL, p_lease double precision DEFAULT NULL
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_if_fence(p_session_pk, p_fence);
    t turns;
    late json;
    ended json;
    claim json;
    ready_in double precision;
BEGIN
    IF s.pk IS NULL THEN
        RETURN NULL;
    END IF;
    IF s.late_fence = p_fence THEN
        SELECT json_agg(json_build_array(id, changes) ORDER BY finished_at) INTO late FROM steps
        WHERE session_pk = s.pk AND late_fence = p_fence AND id <> ALL (p_applied);
        IF late IS NOT NULL THEN
            RETURN json_build_object('late', late);
        END IF;
        -- The state that it would be applied to may have changed.
        p_state_delta := NULL;
    END IF;
    IF p_effects IS NOT NULL THEN
        IF EXISTS (
            SELECT FROM turns ending, each_effect(p_effects) e
            WHERE session_pk = s.pk AND seq = p_last_seq AND is_effect_outdated(ending, s, e.kind, e.key, e.change)
        ) THEN
            RETURN json_build_object('outdated', true);
        END IF;
    END IF;
    IF p_record IS NOT NULL THEN
        PERFORM store_record(s.pk, p_record);
    END IF;
    IF p_question IS NOT NULL THEN
        UPDATE turns SET question = p_question WHERE session_pk = s.pk AND seq = p_last_seq;
    END IF;
    IF p_window_state IS NOT NULL THEN
        UPDATE sessions SET window_state = p_window_state WHERE pk = s.pk;
    END IF;
    -- Whoever queued turns of a lower priority reads each one's state by itself, and so needs it whole.
    IF s.priority > 0 THEN
        p_state_delta := NULL;
    END IF;
    IF p_steps IS NOT NULL THEN
        SELECT * INTO t FROM turns WHERE session_pk = s.pk AND seq = p_last_seq;
        t := store_steps(t, s, s.worker, p_steps, false);
    END IF;
    ended := end_turns(
        s.pk, s.head_seq, p_last_seq, p_status, p_error, p_output, p_output_text, p_incomplete, p_output_json,
        t.usage, t.cost, p_state, p_state_delta, p_effects, p_prompt_changes
    );

    -- The usual case: no turn is waiting.
    IF s.last_seq = p_last_seq AND p_messages IS NOT NULL THEN
        ready_in := release_for(s.pk, NULL, insert_messages(s.pk, p_messages), p_seal);
        RETURN json_build_object('ended', ended, 'claim', NULL, 'ready_in', ready_in);
    END IF;
    IF p_messages IS NOT NULL THEN
        PERFORM store_messages(s.pk, p_messages, p_seal);
    END IF;
    IF p_worker IS NOT NULL AND s.last_seq > p_last_seq THEN
        SELECT * INTO s FROM sessions WHERE pk = s.pk;
        claim := start_attempt(s, p_worker, p_agents, p_lease);
    END IF;
    IF claim IS NULL THEN
        ready_in := release_session(s.pk, s.head_seq);
    END IF;
    RETURN json_build_object('ended', ended, 'claim', claim, 'ready_in', ready_in);
END $$;

-- Puts the running turn back at the head of its session. Returns the seconds until it is due, or null
-- if the fence has moved. p_error counts as a failure; p_fallback_agent starts that count again.
CREATE FUNCTION requeue_turn(
    p_session_pk bigint, p_fence bigint, p_delay double precision DEFAULT 0, p_waiting_for text DEFAULT NULL,
    p_error json DEFAULT NULL, p_fallback_agent text DEFAULT NULL, p_engine_ran boolean DEFAULT true,
    p_crashed boolean DEFAULT false
) RETURNS double precision LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_if_fence(p_session_pk, p_fence);
BEGIN
    IF s.pk IS NULL THEN
        RETURN NULL;
    END IF;
    UPDATE turns SET
        status = 'queued',
        not_before = CASE WHEN p_delay > 0 THEN clock_timestamp() + make_interval(secs => p_delay) END,
        waiting_for = p_waiting_for,
        last_error = coalesce(p_error, last_error),
        failures = CASE WHEN p_fallback_agent IS NULL THEN failures + (p_error IS NOT NULL)::integer ELSE 0 END,
        fallback_agent = coalesce(p_fallback_agent, fallback_agent),
        crashes = crashes + p_crashed::integer,
        attempts = attempts - (NOT p_engine_ran)::integer,
        started_at = CASE WHEN p_engine_ran OR attempts > 1 THEN started_at END
    WHERE session_pk = s.pk AND seq BETWEEN s.head_seq AND s.head_seq + 99 AND status = 'running';
    PERFORM on_turn_requeued(s, p_waiting_for);
    RETURN release_session(s.pk, s.head_seq);
END $$;

CALL called_from_python('is_unlocked', 'end_turns', 'finish_turn', 'requeue_turn');
