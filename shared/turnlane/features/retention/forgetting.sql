-- Whether the turn is the mark that erased turns leave. The last of them stays, with no text. It has the state that the
-- later turns' changes build on, and the address of the session's replies.
CREATE FUNCTION is_mark(t turns) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT t.skipped IS NOT DISTINCT FROM 'forgotten'
$$;

CREATE FUNCTION oldest_kept(p_session_pk bigint) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN least(
        (SELECT created_at FROM messages WHERE session_pk = p_session_pk ORDER BY position LIMIT 1),
        (SELECT finished_at FROM turns t WHERE session_pk = p_session_pk AND NOT is_mark(t) ORDER BY seq LIMIT 1)
    );
END $$;

-- Erases the locked session's turns up to p_last_seq. p_state is its state after them.
CREATE FUNCTION forget_turns(p_session_pk bigint, p_last_seq integer, p_state json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    p_ids text[] := ARRAY(SELECT id FROM turns WHERE session_pk = p_session_pk AND seq <= p_last_seq);
    last turns;
    addressed turns;
BEGIN
    -- A feature deletes what it has of the turns with p_ids. They are still there.
    -- hook: turns_forgotten
    SELECT * INTO last FROM turns WHERE session_pk = p_session_pk AND seq = p_last_seq;
    SELECT * INTO addressed FROM turns
    WHERE session_pk = p_session_pk AND seq <= p_last_seq AND reply_to IS NOT NULL ORDER BY seq DESC LIMIT 1;
    DELETE FROM turns WHERE session_pk = p_session_pk AND seq <= p_last_seq;
    -- A later retry still needs the steps of its root, or it would make their calls again.
    DELETE FROM steps WHERE session_pk = p_session_pk
        AND root_id NOT IN (SELECT root_id FROM turns WHERE session_pk = p_session_pk);
    DELETE FROM idempotency_keys WHERE session_pk = p_session_pk AND result = ANY (p_ids);
    DELETE FROM scope_keys WHERE session_pk = p_session_pk AND result = ANY (p_ids);
    DELETE FROM past_settings WHERE session_pk = p_session_pk AND seq <= p_last_seq;
    INSERT INTO turns (
        session_pk, seq, id, root_id, kind, status, skipped, input, output, state, reply_to, reply_to_is_default,
        created_at, finished_at
    ) VALUES (
        p_session_pk, p_last_seq, last.id, last.id, 'append', 'completed', 'forgotten', '[]', '[]', p_state,
        addressed.reply_to, addressed.reply_to_is_default, last.created_at, last.finished_at
    );
END $$;

CALL called_from_python('oldest_kept', 'forget_turns');
