-- What only the queue's own rules can say of a session's first unfinished turn.
CREATE FUNCTION why_unfinished(t turns, s sessions) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    waiting_for text := why_waiting(t, s);
BEGIN
    -- A turn that waits for a time does not say so, but without a worker it will not run then either.
    t.not_before := NULL;
    RETURN json_build_object(
        'agent', needed_agent(t), 'waiting_for', waiting_for,
        'lacks_worker', why_waiting(t, s) = 'no_worker', 'is_abandoned', is_abandoned(s)
    );
END $$;

CALL called_from_python('why_unfinished');
