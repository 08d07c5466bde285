CREATE FUNCTION call_status(step steps) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE step_status(step)
        WHEN 'completed' THEN 'succeeded'
        WHEN 'interrupted' THEN CASE
            WHEN step.resolution IS NOT NULL THEN 'not_made'
            WHEN step.unknown_at IS NOT NULL THEN 'unknown'
            ELSE 'interrupted' END
        ELSE step.status END
$$;

-- A note may quote the call's turn, and the turn that tells the agent quotes the note.
CREATE FUNCTION forget_resolution_notes(p_session_pk bigint, p_turn_id text) RETURNS void LANGUAGE sql AS $$
    UPDATE steps SET resolution = (resolution::jsonb - 'note')::json
    WHERE session_pk = p_session_pk AND resolution IS NOT NULL AND p_turn_id IN (turn_id, resolution ->> 'turn_id')
$$;

CALL called_from_python('call_status');
