CREATE FUNCTION call_status(step steps) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE step_status(step)
        WHEN 'completed' THEN 'succeeded'
        WHEN 'interrupted' THEN CASE
            WHEN step.resolution IS NOT NULL THEN 'not_made'
            WHEN step.unknown_at IS NOT NULL THEN 'unknown'
            ELSE 'interrupted' END
        ELSE step.status END
$$;

-- Whether the step is a live session's tool call that was cut off. A turn that reuses a call saves it again under the
-- same id, and only the first of those rows counts. The high COST makes a query check its other conditions first.
CREATE FUNCTION is_unknown_call(step steps) RETURNS boolean LANGUAGE plpgsql STABLE COST 100000 AS $$
BEGIN
    RETURN step.kind = 'tool' AND step.held_for IS NULL AND step_status(step) = 'interrupted'
        AND (SELECT priority FROM sessions WHERE pk = step.session_pk) = 0
        AND NOT EXISTS (SELECT FROM steps WHERE id = step.id AND kind = 'tool' AND started_at < step.started_at);
END $$;

-- The unknown calls of all sessions. The first three conditions are those of the index steps_unsettled.
CREATE FUNCTION unknown_steps() RETURNS SETOF steps LANGUAGE sql STABLE AS $$
    SELECT * FROM steps step
    WHERE unknown_at IS NOT NULL AND status IN ('running', 'interrupted') AND resolution IS NULL AND is_unknown_call(step)
$$;

-- Lets the inbox watch for unknown calls. A call becomes unknown when its time is up or its worker dies, and neither
-- writes anything.
CREATE FUNCTION all_unknown_calls() RETURNS TABLE (session_pk bigint, key text) LANGUAGE sql STABLE AS $$
    SELECT session_pk, id FROM unknown_steps()
$$;

CREATE FUNCTION unknown_calls(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT id, started_at, json_build_object(
        'reason', format('A call of %s began, and never gave a result.', name), 'text', arguments,
        'turn_id', turn_id, 'call_id', id, 'actions', '["resolve"]'::json
    )
    FROM unknown_steps() WHERE session_pk = p_session_pk
$$;

-- Removes staff's notes on a redacted turn's calls. A note may quote the call's turn, and the turn that tells the agent
-- quotes the note.
CREATE FUNCTION forget_resolution_notes(p_session_pk bigint, p_turn_id text) RETURNS void LANGUAGE sql AS $$
    UPDATE steps SET resolution = (resolution::jsonb - 'note')::json
    WHERE session_pk = p_session_pk AND resolution IS NOT NULL AND p_turn_id IN (turn_id, resolution ->> 'turn_id')
$$;

CALL called_from_python('call_status');
