-- Whether the turn's input is stored, or is about to be, with the agent kept from answering it.
-- A schedule's turn fires again, so it counts only if it had begun to call tools.
CREATE FUNCTION was_silenced(t turns) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT t.skipped IN ('paused', 'answered') AND t.status NOT IN ('failed', 'cancelled') AND t.replaced_by IS NULL
        AND (t.trigger <> 'schedule' OR has_steps(t)) AND t.options -> 'answers' IS NULL
$$;

-- The inbox items for turns that a pause has silenced. The customer waits for an answer to a message, a reminder and
-- the outcome of a call, but not for an event.
CREATE FUNCTION paused_messages(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT id, created_at, json_build_object(
        'reason', CASE
            WHEN owed THEN 'The session was paused, so the customer has not been told what became of a call.'
            WHEN trigger = 'schedule' THEN 'The session was paused in the middle of a reminder, which has not been sent.'
            WHEN skipped = 'answered' THEN 'The reply that a person began was withdrawn.'
            ELSE 'The session was paused, so the agent has not answered.' END,
        'text', customers_text(t), 'turn_id', id, 'actions', '["reply", "answer"]'::json
    )
    FROM turns t
    WHERE session_pk = p_session_pk AND seq > (SELECT last_answer(p_session_pk)) AND was_silenced(t)
        AND (trigger IN ('message', 'schedule') OR owed)
$$;

-- The ids of the turns that a resume can have the agent answer, with its failed tries at that.
CREATE FUNCTION turns_to_answer(p_session_pk bigint) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT id FROM turns t WHERE session_pk = p_session_pk AND seq > (SELECT last_answer(p_session_pk))
            AND (was_silenced(t) OR (options -> 'answers' IS NOT NULL AND replaced_by IS NULL))
    );
END $$;

CALL called_from_python('turns_to_answer');
