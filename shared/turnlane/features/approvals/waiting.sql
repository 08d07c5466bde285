-- The inbox items for pending approvals. One that is the user's waits for the customer, and so is in no inbox.
CREATE FUNCTION staff_approvals(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT id, created_at, json_build_object(
        'reason', format('The agent asks to call %s.', tool), 'text', arguments::text, 'turn_id', turn_id,
        'approval_id', id, 'actions', '["decide"]'::json
    )
    FROM approvals WHERE session_pk = p_session_pk AND status = 'pending' AND decider = 'staff'
$$;

-- Whether the call was approved and has not taken effect, and has not been asked for again since.
CREATE FUNCTION is_not_made(a approvals) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN a.status = 'approved' AND approved_call_status(a) = 'not_made' AND NOT EXISTS (
        SELECT FROM approvals WHERE session_pk = a.session_pk AND id > a.id AND fingerprint = a.fingerprint
    );
END $$;

-- The inbox items for such calls. Each names the turn that last tried to carry out the decision.
CREATE FUNCTION calls_not_made(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT a.id, a.decided_at, json_build_object(
        'reason', format(CASE WHEN t.error ->> 'code' = 'imported'
            THEN 'The call of %s was approved before its session was exported. It may have been made since.'
            ELSE 'The call of %s was approved, but has not taken effect.' END, a.tool),
        'text', coalesce(a.approved_arguments, a.arguments)::text, 'turn_id', t.id, 'approval_id', a.id,
        'actions', CASE WHEN t.status <> 'completed' AND t.replaced_by IS NULL AND t.options -> 'decision' IS NOT NULL
            THEN '["retry", "reply"]' ELSE '["reply"]' END::json
    )
    FROM approvals a LEFT JOIN LATERAL (
        SELECT * FROM turns WHERE session_pk = p_session_pk AND root_id = a.decision_turn_id ORDER BY seq DESC LIMIT 1
    ) t ON true
    WHERE a.session_pk = p_session_pk AND is_not_made(a)
$$;

CALL called_from_python('is_not_made');
