CREATE FUNCTION note_text(j jobs) RETURNS json LANGUAGE sql AS 'SELECT to_json(text) FROM notes WHERE id = j.key';

CREATE FUNCTION count_for_notes(s sessions) RETURNS void LANGUAGE sql AS $$
    INSERT INTO note_counts VALUES (s.tenant, s.scope)
$$;
