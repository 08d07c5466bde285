-- p_messages is [{position, id, turn_id, turn_seq, message, signature}, ...], in order. Returns the last
-- position, which the caller must write to the session.
CREATE FUNCTION insert_messages(p_session_pk bigint, p_messages jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO messages (session_pk, position, id, turn_id, turn_seq, message, signature)
    SELECT p_session_pk, m.* FROM jsonb_to_recordset(p_messages)
        AS m ("position" integer, id text, turn_id text, turn_seq integer, message jsonb, signature text);
    RETURN p_messages -> -1 ->> 'position';
END $$;

CREATE FUNCTION store_messages(p_session_pk bigint, p_messages jsonb, p_seal text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    new_position integer := insert_messages(p_session_pk, p_messages);
BEGIN
    UPDATE sessions SET last_position = new_position, seal = p_seal WHERE pk = p_session_pk;
END $$;

CALL called_from_python('store_messages');
