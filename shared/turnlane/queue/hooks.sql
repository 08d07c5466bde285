-- Where features act inside the queue's transactions. `turnlane migrate` puts their SQL, from the `hooks` of each
-- one's description, in place of the line that names the hook. It can use the function's arguments.

-- Before `t` is accepted. It has only what its sender chose, and `s` is null if the session is new.
-- To refuse it, set `refusal` to {"status", "code", "message"}.
CREATE FUNCTION refusal_of(t turns, s sessions, p_tenant text, p_scope text, OUT refusal json) LANGUAGE plpgsql AS $$
BEGIN
    -- hook: refuse_turn
END $$;

-- Just before `t` is stored. A feature may set its `input`, `options`, `attachments`, `routed_to` and `routed_by`.
CREATE FUNCTION on_turn_accepted(t turns, s sessions) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    -- hook: turn_accepted
    RETURN t;
END $$;

-- Before each attempt at `t`, the session's first unfinished turn. A feature that changes the row updates `t` too.
CREATE FUNCTION on_turn_due(t turns, s sessions) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    -- hook: turn_due
    RETURN t;
END $$;

-- Null if nothing limits what the tenant's agents spend. Otherwise it is asked before each model call, and is
-- {"waiting_for": null} while they may go on. With a reason in place of the null, the turn is requeued for that reason.
CREATE FUNCTION allowance_of(p_tenant text, OUT allowance json) LANGUAGE plpgsql AS $$
BEGIN
    -- hook: allowance
END $$;

-- The session's running turn is queued again, and its lease is about to be released. A feature may put the turn off.
CREATE FUNCTION on_turn_requeued(s sessions, p_waiting_for text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: turn_requeued
END $$;

-- Commits one effect of the ending turn. This is filled in from the features' `effects`.
CREATE FUNCTION on_effect(t turns, s sessions, p_kind text, p_key text, p_change json) RETURNS turns
LANGUAGE plpgsql AS $$
BEGIN
    -- hook: effect
    RETURN t;
END $$;

-- Whether an effect of the ending turn is based on something that has changed since. It is filled in the same way.
CREATE FUNCTION is_effect_outdated(t turns, s sessions, p_kind text, p_key text, p_change json) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    -- hook: effect_outdated
    RETURN false;
END $$;

-- In the transaction that ends the turn. `p_turn` is its public form.
CREATE FUNCTION on_turn_ended(t turns, s sessions, p_turn text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: turn_ended
    IF t.usage IS NOT NULL THEN
        PERFORM on_tokens_spent(t, NULL);
    END IF;
END $$;

-- Model calls have been saved for a turn that has not ended. `on_tokens_spent` is told of them too, when it ends.
CREATE FUNCTION on_tokens_saved(t turns, s sessions, p_step_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: tokens_saved
END $$;

-- Once for each model call: for all of a turn's when it ends, and by their ids for any that are saved later.
CREATE FUNCTION on_tokens_spent(t turns, p_step_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: tokens_spent
END $$;

-- Turns have left the history, and have p_by as their `replaced_by`. Their effects stand.
CREATE FUNCTION on_turns_replaced(p_session_pk bigint, p_by text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: turns_replaced
END $$;

-- Text has been taken out of a finished turn. A feature that keeps a copy of a turn's text erases it here.
-- Erasing a whole session needs no hook: every such table has a foreign key that cascades.
CREATE FUNCTION on_turn_redacted(p_session_pk bigint, p_turn_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: turn_redacted
END $$;

-- Text has been taken out of a session's history. A feature that keeps a copy of a history erases it here.
CREATE FUNCTION on_history_redacted(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: history_redacted
END $$;

-- A session's own fields have been changed, by something other than a turn.
CREATE FUNCTION on_session_changed(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: session_changed
END $$;

-- A person has taken over the session. Its unfinished turns have been skipped.
CREATE FUNCTION on_session_paused(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: session_paused
END $$;

-- The session was paused, and is its agent's again.
CREATE FUNCTION on_session_resumed(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: session_resumed
END $$;

-- What a job's handler needs to know. This is filled in from the features' `jobs`.
CREATE FUNCTION job_details(j jobs) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    -- hook: job_details
    RETURN NULL;
END $$;

-- The kinds of job and the periodic tasks that have work. This is filled in from `jobs` and `periodic`.
CREATE FUNCTION work_that_is_due() RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN array_remove(ARRAY[
        -- hook: work_due
        NULL
    ]::text[], NULL);
END $$;

CALL called_from_python(
    'allowance_of', 'on_turn_redacted', 'on_history_redacted', 'on_session_changed', 'on_session_paused',
    'on_session_resumed'
);
