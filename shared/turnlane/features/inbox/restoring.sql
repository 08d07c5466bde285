-- Gives an imported session's items new ids, since those depend on the session's pk. The items keep their assignee, and
-- are not announced again.
CREATE FUNCTION restore_inbox(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE inbox_items SET id = inbox_id(session_pk, kind, key, since) WHERE session_pk = p_session_pk;
    -- Rows that no list could show must fail the import, and not the workers' noting of every session.
    PERFORM inbox_item_json(i) FROM new_inbox_items(p_session_pk) i;
    PERFORM recheck_inbox(p_session_pk);
END $$;

CALL called_from_python('restore_inbox');
