-- The caller of each function that writes holds the session's lock.

CREATE FUNCTION approval_json(a approvals, p_session_id text) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'id', a.id, 'object', 'approval', 'scope', a.scope, 'session_id', p_session_id, 'turn_id', a.turn_id,
        'tool', a.tool, 'arguments', a.arguments, 'tool_call_id', a.tool_call_id, 'by', a.decider,
        'status', a.status, 'reason', a.reason, 'decided_by', a.decided_by, 'decided_with', a.decided_with,
        'decided_at', iso(a.decided_at), 'decision_turn_id', a.decision_turn_id,
        'expires_at', iso(a.expires_at), 'created_at', iso(a.created_at)
    )
$$;

-- The approvals that the turn asked for, each with the id of this turn's own call.
CREATE FUNCTION approvals_of(t turns, s sessions) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    asked json;
    a approvals;
    shown json[] := '{}';
BEGIN
    FOR asked IN SELECT json_array_elements(t.approvals) LOOP
        SELECT * INTO a FROM approvals WHERE id = asked ->> 0;
        a.tool_call_id := asked ->> 1;
        shown := shown || approval_json(a, s.id);
    END LOOP;
    RETURN to_json(shown);
END $$;

-- Returns [approval id, tool call id]. The same call has one approval for as long as the agent has not been told
-- the decision: a turn that ran while a person decided must not ask for the same refund again.
CREATE FUNCTION ask_approval(t turns, s sessions, p_fingerprint text, p_call json) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    its_id text;
    expiry timestamptz := clock_timestamp() + make_interval(secs => (p_call ->> 'seconds')::double precision);
BEGIN
    SELECT a.id INTO its_id FROM approvals a
    WHERE a.session_pk = s.pk AND a.fingerprint = p_fingerprint AND (
        a.due_at IS NOT NULL OR a.id = p_call ->> 'id'
        OR EXISTS (SELECT FROM turns WHERE id = a.decision_turn_id AND finished_at IS NULL)
    ) LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO approvals (
            id, session_pk, tenant, scope, turn_id, agent, tool, arguments, fingerprint, tool_call_id, place,
            decider, expires_at, due_at
        ) VALUES (
            p_call ->> 'id', s.pk, s.tenant, s.scope, t.id, p_call ->> 'agent', p_call ->> 'tool', p_call -> 'arguments',
            p_fingerprint, p_call ->> 'tool_call_id', p_call -> 'place', p_call ->> 'by', expiry, expiry
        ) RETURNING id INTO its_id;
    END IF;
    RETURN json_build_array(its_id, p_call ->> 'tool_call_id');
END $$;

-- Ends the pending approvals of turns that have left the history. No turn is queued: the agent has forgotten them.
CREATE FUNCTION withdraw_approvals(p_session_pk bigint, p_turn_ids text[], p_reason text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE approvals SET status = 'expired', reason = p_reason, decided_at = clock_timestamp(), due_at = NULL
    WHERE session_pk = p_session_pk AND turn_id = ANY (p_turn_ids) AND due_at IS NOT NULL;
END $$;

CREATE FUNCTION redact_approvals(p_turn_id text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    its_session bigint := (SELECT session_pk FROM turns WHERE id = p_turn_id);
BEGIN
    WITH emptied AS (
        UPDATE approvals SET arguments = '{}', reason = NULL
        WHERE session_pk = its_session AND p_turn_id IN (turn_id, decision_turn_id)
        RETURNING decision_turn_id
    )
    UPDATE turns SET options = (options::jsonb - 'decision')::json
    WHERE id = ANY (ARRAY(SELECT decision_turn_id FROM emptied) || p_turn_id)
        AND trigger = 'approval' AND finished_at IS NOT NULL;
    PERFORM withdraw_approvals(its_session, ARRAY[p_turn_id], 'A message of the turn that asked was deleted.');
END $$;

CALL called_from_python('approval_json');
