-- What the features do when something happens in the queue. It calls these, and knows nothing else of them.
-- A submit also asks `is_over_budget` of usage, and `arm_of` of rollouts.

-- Commits what the turn did outside its session's state: p_effects, or else those of its saved steps. Each is
-- "kind:key": [value], or [] for a removal. Returns the turn as it then is.
CREATE FUNCTION on_turn_ending(t turns, s sessions, p_effects json) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    effect record;
    asked json[];
    is_replay boolean := t.options ->> 'is_replay' IS NOT DISTINCT FROM 'true';
BEGIN
    IF t.level > 0 THEN
        SELECT coalesce(p_effects, json_object_agg(key, value)) INTO p_effects FROM (
            SELECT DISTINCT ON (made.key) made.key, made.value FROM steps, json_each(effects) made
            WHERE session_pk = s.pk AND root_id = t.root_id ORDER BY made.key, finished_at DESC
        ) latest;
        IF p_effects IS NULL THEN
            RETURN t;
        END IF;
        -- A retry must not do them again: they may have been changed or decided since.
        UPDATE steps SET effects = NULL WHERE session_pk = s.pk AND root_id = t.root_id AND effects IS NOT NULL;
    END IF;
    FOR effect IN
        SELECT split_part(key, ':', 1) AS kind, substr(key, strpos(key, ':') + 1) AS key, value AS change
        -- Sessions that change the same keys of a memory lock them in the same order.
        FROM json_each(p_effects) ORDER BY key COLLATE "C"
    LOOP
        IF effect.kind = 'memory' THEN
            PERFORM change_memory(s, effect.key, effect.change, is_replay);
        ELSIF effect.kind = 'schedule' AND NOT is_replay THEN
            PERFORM change_schedule(t, effect.key, effect.change -> 0);
        ELSIF effect.kind = 'approval' AND NOT is_replay THEN
            asked := asked || ask_approval(t, s, effect.key, effect.change -> 0);
        END IF;
    END LOOP;
    IF asked IS NOT NULL THEN
        t.approvals := (SELECT json_agg(one ORDER BY (one ->> 0) COLLATE "C") FROM unnest(asked) one);
        UPDATE turns SET approvals = t.approvals WHERE id = t.id;
    END IF;
    RETURN t;
END $$;

-- In the transaction that ends the turn. `turn` is its public form.
CREATE FUNCTION on_turn_ended(t turns, s sessions, turn text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_log VALUES (
        t.finished_at, coalesce(t.agent, ''), t.status, t.attempts,
        extract(epoch FROM coalesce(t.started_at, t.finished_at) - t.created_at),
        extract(epoch FROM t.finished_at - t.created_at), 0, 0, s.priority > 0, s.pk
    );
    PERFORM log_turn(t, s);
    IF t.rollout_pk IS NOT NULL THEN
        PERFORM count_in_arm(t);
    END IF;
    IF t.usage IS NOT NULL THEN
        PERFORM on_tokens_spent(t, NULL);
    END IF;
    IF t.callback_url IS NOT NULL THEN
        PERFORM owe_callback(
            s.pk, 'dlv_' || substr(t.id, 6), t.id, t.callback_url, 'turn.' || t.status, t.finished_at, turn, t.seq
        );
    END IF;
END $$;

-- Once for each model call: for all of a turn's when it ends, and by their ids for any that are saved later.
CREATE FUNCTION on_tokens_spent(t turns, p_step_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM log_model_calls(t, p_step_ids);
END $$;

-- Before an attempt at a schedule's turn that has others behind it. Returns the turn as it then is.
-- A reminder that waited for a worker or a retry must not reach a customer who has come back meanwhile.
CREATE FUNCTION on_schedule_due(t turns) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    IF t.skipped IS NULL AND t.options ->> 'unless_user_writes' = 'true' AND user_wrote_after(t.session_pk, t.seq) THEN
        UPDATE turns SET skipped = 'user_wrote' WHERE id = t.id RETURNING * INTO t;
    END IF;
    RETURN t;
END $$;

-- Before an attempt at a turn that a rollout's candidate is to run. Returns whether the turn was changed.
CREATE FUNCTION on_candidate_due(s sessions) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN return_turns(s);
END $$;

-- `t` still has the feedback that p_rating replaces.
CREATE FUNCTION on_turn_rated(t turns, p_rating text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM count_rating_in_arm(t, p_rating);
END $$;

-- Text has been taken out of a finished turn. A feature that keeps a copy of a turn's text erases it here.
-- Erasing a whole session needs no hook: every such table has a foreign key that cascades.
CREATE FUNCTION on_turn_redacted(p_turn_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM redact_approvals(p_turn_id);
    DELETE FROM schedules WHERE session_pk = (SELECT session_pk FROM turns WHERE id = p_turn_id) AND turn_id = p_turn_id;
    PERFORM forget_comment(p_turn_id);
    UPDATE deliveries d SET body = callback_body(d.type, t.finished_at, short_turn_json(t, s))
    FROM turns t JOIN sessions s ON s.pk = t.session_pk WHERE t.id = p_turn_id AND d.turn_id = p_turn_id;
END $$;

-- Turns have left the history, and p_by takes their place. What they did to memory and schedules stands.
CREATE FUNCTION on_turns_replaced(p_session_pk bigint, p_by text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM withdraw_approvals(
        p_session_pk, ARRAY(SELECT id FROM turns WHERE session_pk = p_session_pk AND replaced_by = p_by),
        'The turn that asked was replaced.'
    );
END $$;

-- Text has been taken out of a session's history. A feature that keeps a copy of a history erases it here.
CREATE FUNCTION on_history_redacted(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM forget_replay_source(p_session_pk);
END $$;

-- A session's own fields have been changed, by something other than a turn.
CREATE FUNCTION on_session_changed(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO stale_sessions VALUES (p_session_pk);
END $$;

-- Which of a worker's loops have work. Each sweep asks.
CREATE FUNCTION loops_with_work() RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN json_build_object(
        'replays', EXISTS (SELECT FROM replays WHERE status IN ('running', 'cancelling')),
        'timers', EXISTS (SELECT FROM schedules WHERE due_at <= statement_timestamp())
            OR EXISTS (SELECT FROM approvals WHERE due_at <= statement_timestamp()),
        'callbacks', EXISTS (SELECT FROM deliveries WHERE due_at IS NOT NULL)
    );
END $$;

CALL called_from_python('on_turns_replaced', 'on_turn_redacted', 'on_history_redacted', 'on_session_changed');
