-- A tool call is hidden while the history does not show how it ended. Every claim gives the session's hidden calls,
-- so that the agent is told of them and does not make them again. The caller of each function holds the session's lock.

CREATE FUNCTION note_hidden_calls(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sessions SET has_hidden_calls = NOT has_hidden_calls WHERE pk = p_session_pk
        AND has_hidden_calls <> EXISTS (SELECT FROM steps WHERE session_pk = p_session_pk AND hidden_seq IS NOT NULL);
END $$;

-- Hides the calls of an ended turn whose outcome its messages do not show. A result that came late is hidden already.
CREATE FUNCTION hide_unshown_calls(t turns) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE steps step SET hidden_seq = CASE WHEN hidden_seq IS NULL THEN t.seq END
    WHERE session_pk = t.session_pk AND root_id = t.root_id AND CASE
        -- As a condition of its own, this would let the planner read `steps_calls`, which has every session's calls.
        WHEN kind <> 'tool' THEN false
        WHEN is_unsettled(step) THEN hidden_seq IS NULL AND (unknown_at IS NOT NULL OR t.status <> 'completed')
        -- A call within another step is shown by the reply that is built on it.
        WHEN nested AND t.status = 'completed' THEN hidden_seq <= t.seq AND t.skipped IS NULL
        ELSE nested AND hidden_seq IS NULL AND unknown_at IS NOT NULL
    END;
    IF FOUND THEN
        PERFORM note_hidden_calls(t.session_pk);
    END IF;
END $$;

-- Turns have left the history, and p_by takes their place. A call is attributed to its turn's last retry.
CREATE FUNCTION note_replaced(p_session_pk bigint, p_by text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE steps SET hidden_seq = replaced.seq FROM (
        SELECT root_id, max(seq) AS seq FROM turns WHERE session_pk = p_session_pk AND replaced_by = p_by GROUP BY 1
    ) replaced
    WHERE session_pk = p_session_pk AND steps.root_id = replaced.root_id AND kind = 'tool' AND held_for IS NULL;
    PERFORM note_hidden_calls(p_session_pk);
    PERFORM on_turns_replaced(p_session_pk, p_by);
END $$;

-- A turn that has put a hidden call's result in its progress saves a step with the same id.
CREATE FUNCTION take_over_calls(t turns, p_steps json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE steps SET hidden_seq = NULL WHERE session_pk = t.session_pk AND hidden_seq IS NOT NULL
        AND id IN (SELECT step ->> 'id' FROM json_array_elements(p_steps) step);
    IF FOUND THEN
        PERFORM note_hidden_calls(t.session_pk);
    END IF;
END $$;

-- The latest first. A call is `recent` until an agent has completed a turn after it, and always for a turn that
-- p_repeats an earlier one, as a retry or a regeneration does.
CREATE FUNCTION hidden_calls(p_session_pk bigint, p_repeats boolean) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    completed_seq integer := (
        SELECT seq FROM turns WHERE session_pk = p_session_pk AND status = 'completed' AND replaced_by IS NULL
            AND kind = 'reply' AND skipped IS NULL
        ORDER BY seq DESC LIMIT 1
    );
BEGIN
    RETURN (
        SELECT json_agg(
            step_json(step, step_status(step), p_repeats OR hidden_seq > coalesce(completed_seq, 0))
            ORDER BY hidden_seq DESC, started_at
        ) FROM steps step WHERE session_pk = p_session_pk AND hidden_seq IS NOT NULL
    );
END $$;

-- Settles a call whose outcome is unknown, and returns the call as it then is. With p_result, it happened.
-- Only a person can say that a call which may still be running did not happen.
CREATE FUNCTION settle_call(
    p_session_pk bigint, p_root_id text, p_id text, p_resolution json, p_result json, p_by_person boolean DEFAULT false
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = p_session_pk FOR NO KEY UPDATE;
    UPDATE steps step SET
        resolution = p_resolution,
        status = CASE WHEN p_result IS NULL THEN status ELSE 'completed' END,
        error = CASE WHEN p_result IS NULL THEN error END,
        result = p_result,
        finished_at = CASE WHEN p_result IS NULL THEN finished_at ELSE clock_timestamp() END,
        -- One that happened is news for the turn that comes next.
        hidden_seq = CASE WHEN p_result IS NOT NULL THEN s.last_seq + 1 END
    WHERE session_pk = s.pk AND root_id = p_root_id AND id = p_id AND is_unsettled(step)
        AND (p_result IS NOT NULL OR p_by_person OR NOT may_still_end(step));
    PERFORM note_hidden_calls(s.pk);
    RETURN saved_steps(s.pk, p_root_id, p_id) -> 0;
END $$;

CALL called_from_python('note_replaced', 'settle_call');
