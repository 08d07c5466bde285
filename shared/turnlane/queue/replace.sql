-- Turns have left the history, and p_by takes their place. Their tool calls are marked, so that a later turn can
-- reuse a result. A call is attributed to its turn's last retry, which reused it without saving it again.
CREATE FUNCTION note_replaced(p_session_pk bigint, p_by text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE steps SET replaced_seq = replaced.seq FROM (
        SELECT root_id, max(seq) AS seq FROM turns WHERE session_pk = p_session_pk AND replaced_by = p_by GROUP BY 1
    ) replaced
    WHERE session_pk = p_session_pk AND steps.root_id = replaced.root_id AND kind = 'tool';
    IF FOUND THEN
        UPDATE sessions SET has_replaced = true WHERE pk = p_session_pk;
    END IF;
    PERFORM on_turns_replaced(p_session_pk, p_by);
END $$;

-- A turn takes a replaced call over by saving a step with the same id.
CREATE FUNCTION take_over_calls(t turns, p_steps json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE steps SET replaced_seq = NULL WHERE session_pk = t.session_pk AND replaced_seq IS NOT NULL
        AND id IN (SELECT step ->> 'id' FROM json_array_elements(p_steps) step);
    UPDATE sessions SET has_replaced = false WHERE pk = t.session_pk
        AND NOT EXISTS (SELECT FROM steps WHERE session_pk = t.session_pk AND replaced_seq IS NOT NULL);
END $$;

-- The replaced calls that no turn has taken over. A call is `recent` until a turn after it has completed.
CREATE FUNCTION replaced_calls(p_session_pk bigint) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    completed_seq integer := (
        SELECT seq FROM turns WHERE session_pk = p_session_pk AND status = 'completed' AND replaced_by IS NULL
        ORDER BY seq DESC LIMIT 1
    );
BEGIN
    RETURN (
        SELECT json_agg(json_build_object(
            'id', id, 'root_id', root_id, 'key', key, 'status', status, 'result', result, 'changes', changes,
            'recent', replaced_seq > coalesce(completed_seq, 0)
        ) ORDER BY replaced_seq DESC, started_at)
        FROM steps WHERE session_pk = p_session_pk AND replaced_seq IS NOT NULL
    );
END $$;

CALL called_from_python('note_replaced');
