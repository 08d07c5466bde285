-- Whether the turn has put, or is about to put, somebody's words in the history. An event is nobody's.
CREATE FUNCTION closes_question(t turns) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT t.trigger = 'message' AND (t.status NOT IN ('failed', 'cancelled') OR t.output IS NOT NULL) AND (
        t.kind = 'reply'
        OR EXISTS (SELECT FROM json_array_elements(t.input) m WHERE m ->> 'role' NOT IN ('system', 'developer'))
    )
$$;

-- The question that a message sent now would answer, or null.
CREATE FUNCTION open_question(p_session_pk bigint) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT question FROM turns t
        WHERE session_pk = p_session_pk AND replaced_by IS NULL AND (question IS NOT NULL OR closes_question(t))
        ORDER BY seq DESC LIMIT 1
    );
END $$;

CALL called_from_python('open_question');
