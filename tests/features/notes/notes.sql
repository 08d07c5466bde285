CREATE FUNCTION note_text(j jobs) RETURNS json LANGUAGE sql AS 'SELECT to_json(text) FROM notes WHERE id = j.key';

CREATE FUNCTION count_for_notes(s sessions) RETURNS void LANGUAGE sql AS $$
    INSERT INTO note_counts VALUES (s.tenant, s.scope)
$$;

CREATE FUNCTION open_notes(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT notes.id, created_at, json_build_object('reason', text, 'actions', '[]'::json)
    FROM notes JOIN sessions ON pk = session_pk WHERE pk = p_session_pk
$$;
