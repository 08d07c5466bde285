-- The caller of each of these holds the session's lock.

CREATE FUNCTION rate_turn(p_turn_id text, p_feedback json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    t turns;
BEGIN
    SELECT * INTO t FROM turns WHERE id = p_turn_id;
    UPDATE turns SET feedback = p_feedback WHERE id = p_turn_id;
    -- `t` still has the feedback that p_feedback replaces.
    -- hook: turn_rated
END $$;

-- Removes the comment on a redacted turn, since it may quote the turn. The rating stays.
CREATE FUNCTION forget_comment(p_turn_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE turns SET feedback = json_build_object('rating', feedback ->> 'rating', 'comment', NULL)
    WHERE id = p_turn_id AND feedback IS NOT NULL;
END $$;

CALL called_from_python('rate_turn');
