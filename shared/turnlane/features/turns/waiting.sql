-- The start of what the customer wrote in a turn and in those that were merged into it, or else of its event.
CREATE FUNCTION customers_text(t turns) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF json_array_length(t.input) = 0 THEN
        -- It goes on from the history: as a retry from its first try's input, or as an answer from what a pause stored.
        RETURN customers_text(earlier) FROM turns earlier WHERE session_pk = t.session_pk AND seq = (
            SELECT seq FROM turns
            WHERE session_pk = t.session_pk AND seq < t.seq AND json_array_length(input) > 0 AND (
                root_id = t.root_id OR (t.options -> 'answers' IS NOT NULL AND skipped IS NOT NULL AND trigger = t.trigger)
            ) ORDER BY seq DESC LIMIT 1
        );
    ELSIF t.input -> 0 ->> 'name' = 'event' THEN
        RETURN left(t.input -> 0 ->> 'content', 1000);
    ELSIF t.on_busy <> 'merge' THEN
        RETURN input_text(t, 1000);
    END IF;
    RETURN (
        SELECT string_agg(input_text(each, 1000), E'\n' ORDER BY seq) FROM turns each
        WHERE session_pk = t.session_pk AND seq BETWEEN t.seq - 99 AND t.seq AND t.id IN (id, merged_into)
    );
END $$;

-- The inbox items for failed turns. One that was to answer the messages which a pause stored has no item of its own,
-- since those messages have theirs again.
CREATE FUNCTION failed_turns(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT id, created_at, json_build_object(
        'reason', left(error ->> 'message', 1000), 'text', customers_text(t), 'turn_id', id,
        'actions', '["retry", "reply"]'::json
    )
    FROM turns t
    WHERE session_pk = p_session_pk AND status = 'failed' AND options -> 'answers' IS NULL AND is_unanswered(t)
        -- A task's failure is its parent's to answer.
        AND NOT EXISTS (SELECT FROM sessions s WHERE pk = p_session_pk AND is_child(s))
$$;

-- A person's reply at p_seq answers the messages before it. If the agent has failed at one of those and would try
-- again, or the first is delayed, they are all skipped, so the customer neither waits for that nor gets two answers.
-- Returns whether they were.
CREATE FUNCTION give_way_to_person(s sessions, p_seq integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    WITH waiting AS (
        SELECT seq, last_error IS NOT NULL OR root_id <> id
            -- A wait for the budget has its own way of ending. See `wait_for_budget`.
            OR (seq = s.head_seq AND is_delayed(t) AND waiting_for IS DISTINCT FROM 'budget') AS is_late
        FROM turns t
        WHERE session_pk = s.pk AND seq BETWEEN s.head_seq AND p_seq AND status = 'queued' AND kind = 'reply'
            AND trigger = 'message' AND skipped IS NULL
    )
    UPDATE turns SET skipped = 'answered', not_before = NULL, waiting_for = NULL
    WHERE session_pk = s.pk AND seq = ANY (ARRAY(SELECT seq FROM waiting)) AND (SELECT bool_or(is_late) FROM waiting);
    RETURN FOUND;
END $$;

CREATE FUNCTION accept_persons_reply(s sessions) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF give_way_to_person(s, s.last_seq) AND s.worker IS NULL THEN
        PERFORM release_session(s.pk, s.head_seq);
    END IF;
END $$;

CREATE FUNCTION give_way_if_answered(s sessions) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM give_way_to_person(s, max(seq)) FROM turns t
    WHERE session_pk = s.pk AND seq > s.head_seq AND finished_at IS NULL AND is_by_person(t) HAVING count(*) > 0;
END $$;
