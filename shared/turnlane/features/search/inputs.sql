-- What a customer wrote in a turn that has failed or is waiting is in no history, so it is indexed from the turn.

CREATE FUNCTION input_text(t turns, p_length integer) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(left(string_agg(said_text(message, p_length), E'\n'), p_length), '')
        FROM jsonb_array_elements(t.input::jsonb) message WHERE message ->> 'role' = 'user'
    );
END $$;

-- Whether the turn has been queued for over a second. Most turns have ended by then, and are indexed only once, from
-- the history.
CREATE FUNCTION is_waiting(t turns) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT t.status = 'queued' AND t.created_at < statement_timestamp() - interval '1 second'
$$;

-- Marks the sessions that have a waiting input which is not indexed. Otherwise only a turn's end marks a session as
-- stale.
CREATE FUNCTION mark_waiting_sessions(p_limit integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- While the indexer is behind, every round of every worker would mark the same sessions again.
    IF EXISTS (SELECT FROM stale_sessions OFFSET p_limit) THEN
        RETURN;
    END IF;
    INSERT INTO stale_sessions
    SELECT pk FROM sessions s WHERE ready_at IS NOT NULL AND priority = 0 AND NOT hidden AND EXISTS (
        SELECT FROM turns t
        WHERE t.session_pk = s.pk AND t.seq >= s.head_seq AND is_waiting(t) AND t.trigger = 'message'
            AND NOT EXISTS (SELECT FROM input_words w WHERE w.session_pk = s.pk AND w.position = t.seq OFFSET 0)
        OFFSET 0
    ) LIMIT p_limit;
END $$;

-- Drops the words of inputs that have been stored, taken back or changed. Returns [[pk, seq, size, text], ...] for
-- up to p_limit that are not indexed. If there may be more, the sessions stay stale.
CREATE FUNCTION unread_inputs(p_session_pks bigint[], p_length integer, p_limit integer) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    its_pk bigint;
    list json[] := '{}';
BEGIN
    FOREACH its_pk IN ARRAY p_session_pks LOOP
        DELETE FROM input_words WHERE session_pk = its_pk
            AND (position, size) NOT IN (SELECT seq, text_size(input) FROM unstored_turns(its_pk));
        list := list || ARRAY(
            SELECT json_build_array(its_pk, seq, text_size(input), input_text(t, p_length))
            FROM unstored_turns(its_pk) t
            WHERE (t.status = 'failed' OR is_waiting(t))
                AND NOT EXISTS (SELECT FROM input_words WHERE session_pk = its_pk AND position = t.seq OFFSET 0)
            LIMIT p_limit - cardinality(list)
        );
        IF cardinality(list) = p_limit THEN
            INSERT INTO stale_sessions VALUES (its_pk);
        END IF;
    END LOOP;
    RETURN to_json(list);
END $$;

CREATE FUNCTION store_input_words(p_inputs json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO input_words
    SELECT * FROM json_to_recordset(p_inputs) AS given (pk bigint, seq integer, words tsvector, size bigint);
END $$;

-- Drops the words of a redacted turn's input. If the indexer has just read the old text, it finds by the size that the
-- words are out of date.
CREATE FUNCTION forget_input_words(p_session_pk bigint, p_turn_id text) RETURNS void LANGUAGE sql AS $$
    DELETE FROM input_words WHERE session_pk = p_session_pk AND position = (SELECT seq FROM turns WHERE id = p_turn_id);
    INSERT INTO stale_sessions VALUES (p_session_pk);
$$;

CALL called_from_python('input_text', 'mark_waiting_sessions', 'unread_inputs', 'store_input_words');
