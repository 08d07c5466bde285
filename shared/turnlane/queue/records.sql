-- The caller of each function holds the session's lock.

-- p_row is {"position", "delta", "signature"}, and "after", the position of the row that the delta builds on.
-- Any row between the two failed its signature.
CREATE FUNCTION store_record(p_session_pk bigint, p_row json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM records WHERE session_pk = p_session_pk AND position > (p_row ->> 'after')::integer;
    INSERT INTO records (session_pk, position, delta, signature)
    VALUES (p_session_pk, (p_row ->> 'position')::integer, p_row -> 'delta', p_row ->> 'signature');
    DELETE FROM drafts WHERE session_pk = p_session_pk;
END $$;

-- The draft becomes its first p_kept entries, and then p_entries.
CREATE FUNCTION store_draft(p_session_pk bigint, p_kept integer, p_entries json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM drafts WHERE session_pk = p_session_pk AND kept >= p_kept;
    INSERT INTO drafts (session_pk, kept, entries) VALUES (p_session_pk, p_kept, p_entries);
END $$;
