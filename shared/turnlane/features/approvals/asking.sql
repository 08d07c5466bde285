-- The caller of each function that writes holds the session's lock.

-- What became of an approved call: its own status, or queued while a turn that can make it has not ended.
CREATE FUNCTION approved_call_status(a approvals) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (
            SELECT call_status(step) FROM steps step WHERE approval_id = a.id AND held_for IS NULL
                AND call_status(step) NOT IN ('not_made', 'interrupted')
            ORDER BY started_at DESC LIMIT 1
        ),
        CASE WHEN EXISTS (
            SELECT FROM turns WHERE session_pk = a.session_pk AND finished_at IS NULL
                AND seq >= (SELECT head_seq FROM sessions WHERE pk = a.session_pk)
                AND options -> 'decision' ->> 'id' = a.id
        ) THEN 'queued' ELSE 'not_made' END
    );
END $$;

CREATE FUNCTION approval_json(a approvals, p_session_id text) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'id', a.id, 'object', 'approval', 'scope', a.scope, 'session_id', p_session_id, 'turn_id', a.turn_id,
        'tool', a.tool, 'arguments', a.arguments, 'tool_call_id', a.tool_call_id, 'by', a.decider,
        'prompt', a.prompt, 'approved_arguments', a.approved_arguments,
        'status', a.status, 'reason', a.reason, 'decided_by', a.decided_by, 'decided_with', a.decided_with,
        'decided_at', iso(a.decided_at), 'decision_turn_id', a.decision_turn_id,
        'call_status', CASE WHEN a.status = 'approved' THEN approved_call_status(a) END,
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
        -- The approval was erased with the older turn that first asked for it.
        CONTINUE WHEN NOT FOUND;
        a.tool_call_id := asked ->> 1;
        shown := shown || approval_json(a, s.id);
    END LOOP;
    RETURN to_json(shown);
END $$;

-- Commits a held call as a pending approval with a job that expires it, and notes it on the turn. A replay asks nobody.
-- The same call keeps one approval for as long as the agent has not been told the decision: a turn that ran while a
-- person decided must not ask for the same refund again.
CREATE FUNCTION ask_approval(t turns, s sessions, p_fingerprint text, p_change json) RETURNS turns
LANGUAGE plpgsql AS $$
DECLARE
    held json := p_change -> 0;
    its_id text;
    expiry timestamptz := clock_timestamp() + make_interval(secs => (held ->> 'seconds')::double precision);
BEGIN
    IF t.options ->> 'is_replay' = 'true' THEN
        RETURN t;
    END IF;
    SELECT a.id INTO its_id FROM approvals a
    WHERE a.session_pk = s.pk AND a.fingerprint = p_fingerprint AND (
        a.status = 'pending' OR a.id = held ->> 'id'
        OR EXISTS (SELECT FROM turns WHERE id = a.decision_turn_id AND finished_at IS NULL)
    ) LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO approvals (
            id, session_pk, tenant, scope, turn_id, agent, tool, arguments, fingerprint, tool_call_id, place,
            decider, prompt, expires_at
        ) VALUES (
            held ->> 'id', s.pk, s.tenant, s.scope, t.id, held ->> 'agent', held ->> 'tool', held -> 'arguments',
            p_fingerprint, held ->> 'tool_call_id', held -> 'place', held ->> 'by', held ->> 'prompt', expiry
        ) RETURNING id INTO its_id;
        PERFORM put_job(s.pk, 'approval', its_id, expiry), recheck_inbox(s.pk);
    END IF;
    SELECT json_agg(asked ORDER BY (asked ->> 0) COLLATE "C") INTO t.approvals FROM (
        SELECT json_array_elements(t.approvals) UNION ALL SELECT json_build_array(its_id, held ->> 'tool_call_id')
    ) each (asked);
    UPDATE turns SET approvals = t.approvals WHERE id = t.id;
    RETURN t;
END $$;

-- A decision's turn cannot be repeated once `redact_approvals` has taken the decision out of it.
CREATE FUNCTION decision_refusal(t turns) RETURNS json LANGUAGE sql AS $$
    SELECT CASE WHEN t.options -> 'decision' IS NULL THEN json_build_object(
        'status', 409, 'code', 'not_retryable', 'message', 'The call that this turn was about has been deleted.'
    ) END
$$;

-- Tidies up after an approval that is no longer pending: drops its job, and makes p_outcome the held call's result. A
-- retry of a turn that asked for it would otherwise tell the customer that the call is still waiting.
CREATE FUNCTION end_approval(p_session_pk bigint, p_id text, p_outcome text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM drop_job(p_session_pk, 'approval', p_id);
    UPDATE steps SET held_for = 'decided', result = to_json(p_outcome)
    WHERE session_pk = p_session_pk AND held_for IN ('staff', 'user')
        AND effects -> ('approval:' || (SELECT fingerprint FROM approvals WHERE id = p_id)) IS NOT NULL;
END $$;

-- Ends the pending approvals of turns that have left the history. No turn is queued: the agent has forgotten them.
CREATE FUNCTION withdraw_approvals(p_session_pk bigint, p_turn_ids text[], p_reason text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    its_id text;
BEGIN
    FOR its_id IN
        UPDATE approvals SET status = 'expired', reason = p_reason, decided_at = clock_timestamp()
        WHERE session_pk = p_session_pk AND turn_id = ANY (p_turn_ids) AND status = 'pending' RETURNING id
    LOOP
        PERFORM end_approval(p_session_pk, its_id, 'This call has not run, and its approval was withdrawn.');
    END LOOP;
END $$;

CREATE FUNCTION withdraw_replaced_approvals(p_session_pk bigint, p_by text) RETURNS void LANGUAGE sql AS $$
    SELECT withdraw_approvals(
        p_session_pk, ARRAY(SELECT id FROM turns WHERE session_pk = p_session_pk AND replaced_by = p_by),
        'The turn that asked was replaced.'
    )
$$;

-- Empties the approvals that a redacted turn asked for or decided, and withdraws those that are pending.
CREATE FUNCTION redact_approvals(p_session_pk bigint, p_turn_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH emptied AS (
        UPDATE approvals SET arguments = '{}', approved_arguments = NULL, place = NULL, reason = NULL, prompt = NULL
        WHERE session_pk = p_session_pk AND p_turn_id IN (turn_id, decision_turn_id)
        RETURNING decision_turn_id
    )
    UPDATE turns SET options = (options::jsonb - 'decision')::json
    WHERE id = ANY (ARRAY(SELECT decision_turn_id FROM emptied) || p_turn_id)
        AND trigger = 'approval' AND finished_at IS NOT NULL;
    PERFORM withdraw_approvals(p_session_pk, ARRAY[p_turn_id], 'A message of the turn that asked was deleted.');
END $$;

CALL called_from_python('approval_json', 'end_approval');
