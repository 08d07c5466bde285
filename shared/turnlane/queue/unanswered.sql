-- Which of a session's inputs still lack an answer, and which are not in its history.

CREATE FUNCTION is_by_person(t turns) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT t.options -> 'as_reply' IS NOT NULL
$$;

-- Whether the turn gives, or is about to give, a reply with the history before it in view.
CREATE FUNCTION answers_history(t turns) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT t.status NOT IN ('failed', 'cancelled') AND t.replaced_by IS NULL AND CASE t.kind
        WHEN 'append' THEN is_by_person(t)
        ELSE t.skipped IS NULL AND (t.trigger = 'message' OR t.options -> 'answers' IS NOT NULL) END
$$;

-- Whether the turn has been retried, or its input has been sent again.
CREATE FUNCTION was_repeated(t turns) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM turns later WHERE session_pk = t.session_pk AND seq > t.seq AND (
            root_id = t.root_id
            -- Retries that go on from the history all have an empty input.
            OR (status <> 'cancelled' AND input::text = t.input::text AND json_array_length(t.input) > 0)
        )
    );
END $$;

-- Whether another turn has answered in place of one that ended without a reply. An agent can have done so only if
-- the turn's input was in the history. Nothing answers an owed turn: what was promised has still not been done.
CREATE FUNCTION was_answered(t turns, p_or_soon boolean DEFAULT false) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT t.owed AND EXISTS (
        SELECT FROM turns later WHERE session_pk = t.session_pk AND seq > t.seq AND answers_history(later)
            AND (p_or_soon OR status = 'completed') AND (kind = 'append' OR t.options -> 'answers' IS NOT NULL)
    );
END $$;

-- Whether a turn that ended without a reply still needs one. The last of merged turns stands for them all.
CREATE FUNCTION is_unanswered(t turns) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN t.replaced_by IS NULL AND t.merged_into IS NULL AND NOT was_repeated(t) AND NOT was_answered(t);
END $$;

-- The seq of the session's last turn that `answers_history`, or 0.
CREATE FUNCTION last_answer(p_session_pk bigint) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT seq FROM turns t WHERE session_pk = p_session_pk AND answers_history(t) ORDER BY seq DESC LIMIT 1
    ), 0);
END $$;

-- Whether it, or a turn that it repeats, has begun a tool call or a step of the agent's own code.
CREATE FUNCTION has_steps(t turns) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM steps WHERE session_pk = t.session_pk AND root_id = t.root_id AND kind <> 'model');
END $$;

-- The index of a turn's first input among the messages that it stores.
CREATE FUNCTION first_input_index(t turns) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(json_array_length(t.options -> 'preamble'), 0)
$$;

-- The turns whose messages the history lacks, because they have not ended, or have failed and were not repeated.
CREATE FUNCTION unstored_turns(p_session_pk bigint) RETURNS SETOF turns LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM turns t
    WHERE session_pk = p_session_pk AND status = 'failed' AND trigger = 'message' AND replaced_by IS NULL
        AND NOT EXISTS (
            SELECT FROM generate_series(0, json_array_length(t.input) - 1) place WHERE EXISTS (
                SELECT FROM messages m WHERE m.session_pk = p_session_pk
                    AND m.id = 'msg_' || substr(t.id, 6) || '_' || first_input_index(t) + place OFFSET 0
            )
        )
        AND NOT (SELECT was_repeated(last) FROM turns last WHERE last.id = coalesce(t.merged_into, t.id))
    UNION ALL
    SELECT * FROM turns
    WHERE session_pk = p_session_pk AND seq >= (SELECT head_seq FROM sessions WHERE pk = p_session_pk)
        AND finished_at IS NULL AND trigger = 'message';
END $$;

-- The inputs of a claim for a person's reply: the messages of the failed turns that it answers, and then its own.
-- They take its seq, since a history is in the order of its seqs.
CREATE FUNCTION inputs_with_questions(reply turns) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_agg(json_build_array(t.id, reply.seq, t.input, first_input_index(t)) ORDER BY t.seq)
        FROM (
            SELECT * FROM unstored_turns(reply.session_pk) failed
            WHERE status = 'failed' AND seq < reply.seq AND NOT was_answered(failed) AND NOT EXISTS (
                SELECT FROM json_array_elements(input) message
                WHERE message ->> 'role' <> 'user' OR message -> 'deleted' IS NOT NULL
            )
            UNION ALL SELECT reply.*
        ) t
    );
END $$;

-- A person has taken over the locked session: no unfinished turn may reply, even if the pause ends before it runs.
CREATE FUNCTION skip_unfinished(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    head integer := (SELECT head_seq FROM sessions WHERE pk = p_session_pk);
    first_skipped integer;
BEGIN
    WITH changed AS (
        UPDATE turns SET status = 'queued', skipped = 'paused', not_before = NULL, waiting_for = NULL
        WHERE session_pk = p_session_pk AND seq >= head AND finished_at IS NULL AND kind = 'reply' AND skipped IS NULL
        RETURNING seq
    )
    SELECT min(seq) INTO first_skipped FROM changed;
    IF first_skipped = head THEN
        PERFORM release_session(p_session_pk, head);
    END IF;
END $$;

-- Where the session's last reply went. If that was its agent's address, it is p_default, the one that it has now.
CREATE FUNCTION last_reply_to(p_session_pk bigint, p_default text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT coalesce(CASE WHEN reply_to_is_default THEN p_default END, reply_to) FROM turns
        WHERE session_pk = p_session_pk AND reply_to IS NOT NULL ORDER BY seq DESC LIMIT 1
    ), p_default);
END $$;

CALL called_from_python(
    'was_answered', 'is_unanswered', 'has_steps', 'unstored_turns', 'skip_unfinished', 'last_reply_to'
);
