-- Taking results from a conversation's hidden session.

-- A turn's status for a replay. A fallback's reply says nothing of the agent that is being tried, so such a turn has
-- failed.
CREATE FUNCTION replayed_status(t turns) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN t.status = 'completed' AND t.fallback_agent IS NOT NULL THEN 'failed' ELSE t.status END
$$;

CREATE FUNCTION replayed_error(t turns) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN replayed_status(t) <> t.status THEN json_build_object('code', 'fell_back', 'message', format(
        'The agent failed, and its fallback "%s" answered. %s', t.fallback_agent, t.last_error ->> 'message'
    )) ELSE t.error END
$$;

CREATE FUNCTION replayed_calls(t turns) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_agg(json_build_object(
        'name', name, 'arguments', arguments, 'result', result, 'nested', nested, 'effects', effects,
        'failed', error IS NOT NULL
    ) ORDER BY started_at)
    FROM steps WHERE session_pk = t.session_pk AND root_id = t.root_id AND kind = 'tool' AND result IS NOT NULL
        AND (nested OR held_for IS NOT NULL OR error IS NOT NULL OR effects IS NOT NULL)
$$;

-- What a turn did that its messages do not show, in the form of calls.
CREATE FUNCTION acts_of(t turns) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF t.handover IS NULL AND t.question IS NULL AND t.attachments IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT json_agg(json_build_object('name', name, 'arguments', arguments)) FROM (
        SELECT 'turn.hand_over', '{}'::json WHERE t.handover IS NOT NULL
        UNION ALL SELECT 'turn.ask', json_build_object('value', t.question -> 'value') WHERE t.question IS NOT NULL
        UNION ALL SELECT 'turn.attach', json_build_object('name', file -> 'filename')
        FROM json_array_elements(t.attachments) file
    ) acts (name, arguments));
END $$;

CREATE FUNCTION note_doubt(t turns, s sessions, p_key text, p_change json) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    UPDATE turns SET doubts = coalesce(doubts::jsonb, '[]') || to_jsonb(p_key) WHERE id = t.id
    RETURNING doubts INTO t.doubts;
    RETURN t;
END $$;

-- Joins two objects that each map a doubt to the first turn that had it.
CREATE FUNCTION with_doubts(p_known json, p_new json) RETURNS json LANGUAGE sql IMMUTABLE AS $$
    SELECT json_object_agg(key, turn) FROM (
        SELECT key, min(value::integer) AS turn
        FROM (SELECT * FROM json_each_text(p_known) UNION ALL SELECT * FROM json_each_text(p_new)) given GROUP BY key
    ) firsts
$$;

CALL called_from_python('acts_of');

-- Copies the results of a conversation's ended turns into replay_turns, and counts them.
CREATE FUNCTION keep_replayed_turns(r replays, c replay_conversations, OUT completed integer, OUT failed integer)
LANGUAGE plpgsql AS $$
DECLARE
    ran text[];
BEGIN
    WITH kept AS (
        UPDATE replay_turns kept SET
            status = replayed_status(t), output = t.output, state = t.state, error = replayed_error(t), usage = t.usage,
            served_by = t.served_by, agent_version = t.agent_version, cost = t.cost, acts = acts_of(t),
            latency_ms = round(extract(epoch FROM t.finished_at - t.started_at) * 1000, 1),
            calls = CASE WHEN kept.test IS NOT NULL THEN replayed_calls(t) END
        FROM turns t
        WHERE t.session_pk = c.session_pk AND t.status IN ('completed', 'failed')
            AND kept.replay_pk = r.pk AND kept.position = c.position AND kept.turn = c.turns_before + t.seq
        RETURNING kept.status
    )
    SELECT count(*) FILTER (WHERE status = 'completed'), count(*) FILTER (WHERE status = 'failed')
    INTO completed, failed FROM kept;

    ran := ARRAY(
        SELECT DISTINCT coalesce(nullif(t.served_by, r.agent) || ' ', '') || coalesce(t.agent_version, 'unknown')
        FROM turns t WHERE t.session_pk = c.session_pk AND t.status IN ('completed', 'failed')
    );
    IF NOT ran <@ r.agent_versions THEN
        UPDATE replays SET agent_versions = ARRAY(SELECT DISTINCT unnest(agent_versions || ran) ORDER BY 1)
        WHERE pk = r.pk;
    END IF;
END $$;

-- Takes the results of the conversation's session, if it is idle or is not to go on. If more turns may follow, the
-- session is parked, since only it has what a framework remembers, such as an open question. Otherwise it is erased.
-- The caller holds the replay's row lock.
CREATE FUNCTION collect_replay_turns(
    r replays, c replay_conversations, OUT completed integer, OUT failed integer, OUT tokens bigint
) LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    answer turns;
    has_more boolean;
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = c.session_pk FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM sessions WHERE pk = c.session_pk) THEN
        RETURN;
    END IF;
    IF c.question IS NULL THEN
        SELECT * INTO completed, failed FROM keep_replayed_turns(r, c);
        c.memory := s.window_state;
        c.doubts := with_doubts(c.doubts, (
            SELECT json_object_agg(doubt, c.turns_before + seq)
            FROM turns, json_array_elements_text(doubts) doubt WHERE session_pk = s.pk
        ));
        c.remembered := (SELECT json_object_agg(key, change) FROM replay_memory WHERE session_pk = s.pk);
    ELSE
        SELECT * INTO answer FROM turns WHERE session_pk = s.pk AND status IN ('completed', 'failed');
        IF FOUND THEN
            c.question := NULL;
            c.answers := coalesce(c.answers::jsonb, '[]')
                || jsonb_build_object('text', answer.output_text, 'error', answer.error ->> 'message');
        END IF;
    END IF;
    SELECT sum((usage ->> 'total_tokens')::bigint) INTO tokens FROM turns WHERE session_pk = s.pk;
    IF s.ready_at IS NOT NULL THEN
        -- So that what its running turn has spent is counted.
        PERFORM end_turns(s.pk, s.head_seq, s.head_seq, 'cancelled');
    END IF;
    has_more := EXISTS (SELECT FROM replay_turns WHERE replay_pk = r.pk AND position = c.position AND status IS NULL);
    IF c.turns_before IS NOT NULL AND s.ready_at IS NULL AND (has_more OR c.scenario IS NOT NULL) THEN
        DELETE FROM turns WHERE session_pk = s.pk;
        c.parked_pk := s.pk;
        c.parked_after := c.turns_before + s.last_seq;
    ELSE
        DELETE FROM sessions WHERE pk = s.pk;
    END IF;
    UPDATE replay_conversations SET
        session_pk = NULL, memory = c.memory, remembered = c.remembered, question = c.question, answers = c.answers,
        doubts = c.doubts, parked_pk = c.parked_pk, parked_after = c.parked_after,
        status = CASE
            WHEN c.question IS NOT NULL OR has_more THEN 'waiting'
            WHEN c.scenario IS NOT NULL THEN 'planning'
            ELSE 'done' END
    WHERE replay_pk = r.pk AND position = c.position;
END $$;
