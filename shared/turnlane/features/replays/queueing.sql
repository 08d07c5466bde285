-- Giving a conversation a hidden session with its next turns. The caller holds the replay's row lock.

-- The history that turn p_turn starts from, when the turns before it ran in an earlier session.
CREATE FUNCTION replay_history(r replays, p_position integer, p_turn integer) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(m.message ORDER BY t.turn, part.place, m.place), '[]')
        FROM replay_turns t, LATERAL (VALUES
            (1, t.preamble),
            (2, CASE WHEN t.turn < p_turn AND (r.mode = 'recorded' OR t.output IS NOT NULL) THEN t.input END),
            (3, CASE WHEN t.turn = p_turn THEN NULL WHEN r.mode = 'recorded' THEN t.recorded
                ELSE coalesce(t.given -> 'options' -> 'recorded_output', t.output) END)
        ) part (place, list), json_array_elements(part.list) WITH ORDINALITY m (message, place)
        WHERE t.replay_pk = r.pk AND t.position = p_position AND t.turn <= p_turn
    );
END $$;

-- The conversation's recorded tool results, those nearest to turn p_turn first.
CREATE FUNCTION replay_tool_results(p_replay_pk bigint, p_position integer, p_turn integer)
RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(item.result ORDER BY abs(t.turn - p_turn), t.turn, item.place), '[]')
        FROM replay_turns t, json_array_elements(t.recorded_tools) WITH ORDINALITY item (result, place)
        WHERE t.replay_pk = p_replay_pk AND t.position = p_position
    );
END $$;

CREATE FUNCTION new_replayed_turn_id() RETURNS text LANGUAGE sql AS $$
    SELECT 'turn_' || lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0')
        || left(md5(gen_random_uuid()::text), 20)
$$;

-- A session for the conversation's turns from first to last. It starts from what the turns before them left.
CREATE FUNCTION new_replayed_session(r replays, c replay_conversations, p_prefix text, first integer, last integer)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    new_pk bigint;
BEGIN
    INSERT INTO sessions (
        tenant, scope, id, hash, agent, hidden, priority, source_pk, window_state, last_seq, ready_at, ready_agent,
        instructions, metadata, past_agents, state
    ) VALUES (
        -- In its source's scope, so that it reads the memory of that customer and of no other.
        r.tenant, coalesce((SELECT scope FROM sessions WHERE pk = c.source_pk), r.scope),
        p_prefix || '_' || c.position, c.position, r.agent, true, 1,
        coalesce(c.source_pk, r.session_pk), c.memory, last - first + 1, clock_timestamp(), r.agent, c.instructions,
        coalesce(c.given -> 'metadata', '{}')::jsonb, ARRAY(SELECT json_array_elements_text(c.given -> 'past_agents')),
        coalesce((
            SELECT state FROM replay_turns
            WHERE replay_pk = r.pk AND position = c.position AND turn < first AND state IS NOT NULL
            ORDER BY turn DESC LIMIT 1
        ), c.given -> 'state', '{}')
    ) RETURNING pk INTO new_pk;
    IF coalesce(c.remembered, c.given -> 'memory') IS NOT NULL THEN
        INSERT INTO replay_memory SELECT new_pk, * FROM json_each(coalesce(c.remembered, c.given -> 'memory'));
    END IF;
    RETURN new_pk;
END $$;

-- Queues the conversation's next unbroken run of unfinished turns.
CREATE FUNCTION queue_replay_turns(r replays, c replay_conversations, p_prefix text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first integer;
    last integer;
    before integer;
    new_pk bigint;
BEGIN
    SELECT min(turn), max(turn) INTO first, last FROM replay_turns
    WHERE replay_pk = r.pk AND position = c.position AND status IS NULL;
    -- With a budget, only one turn is queued at a time, so that spending is checked before each.
    last := CASE WHEN r.max_tokens IS NOT NULL OR EXISTS (SELECT FROM tenants WHERE name = r.tenant AND budget IS NOT NULL)
    THEN first ELSE least(last, (
        SELECT min(turn) - 1 FROM replay_turns
        WHERE replay_pk = r.pk AND position = c.position AND turn > first AND status IS NOT NULL
    )) END;

    UPDATE sessions SET last_seq = last_seq + last - first + 1, ready_at = clock_timestamp(), ready_agent = r.agent
    WHERE pk = c.parked_pk AND c.parked_after = first - 1 RETURNING pk, last - last_seq INTO new_pk, before;
    IF NOT FOUND THEN
        DELETE FROM sessions WHERE pk = c.parked_pk;
        new_pk := new_replayed_session(r, c, p_prefix, first, last);
        before := first - 1;
        IF (SELECT acts::jsonb @> '[{"name": "turn.ask"}]' FROM replay_turns
            WHERE replay_pk = r.pk AND position = c.position AND turn = before)
        THEN
            c.doubts := with_doubts(c.doubts, json_build_object('question', first));
        END IF;
    END IF;

    WITH run AS MATERIALIZED (
        SELECT *, new_replayed_turn_id() AS id FROM replay_turns
        WHERE replay_pk = r.pk AND position = c.position AND turn BETWEEN first AND last
    )
    INSERT INTO turns (session_pk, seq, id, root_id, agent, input, metadata, trigger, options)
    SELECT new_pk, turn - before, id, id, r.agent, input, coalesce(given -> 'metadata', '{}'),
        coalesce(given ->> 'trigger', 'message'), (
        SELECT json_object_agg(name, value) FROM (
            SELECT * FROM (VALUES
                ('is_replay', 'true'::json),
                ('client_tools', c.client_tools),
                ('preamble', CASE WHEN turn = before + 1 AND turn > 1 THEN replay_history(r, c.position, turn) ELSE preamble END),
                ('recorded_output', CASE WHEN r.mode = 'recorded' THEN recorded END),
                ('recorded_tools', CASE WHEN r.tools = 'live' THEN NULL
                    WHEN c.share_results THEN replay_tool_results(r.pk, c.position, turn) ELSE recorded_tools END)
            ) usual (name, value) WHERE value IS NOT NULL AND given -> 'options' -> name IS NULL
            UNION ALL SELECT * FROM json_each(given -> 'options')
        ) options
    ) FROM run;

    UPDATE replay_conversations SET
        status = 'running', session_pk = new_pk, turns_before = before, parked_pk = NULL, doubts = c.doubts
    WHERE replay_pk = r.pk AND position = c.position;
END $$;

-- Queues a scenario's question. Whoever answers it has none of the conversation's state, and runs no tool.
CREATE FUNCTION queue_replay_question(r replays, c replay_conversations, p_prefix text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    asked text := c.question ->> 'agent';
    turn_id text := new_replayed_turn_id();
    new_pk bigint;
BEGIN
    INSERT INTO sessions (tenant, scope, id, hash, agent, hidden, priority, source_pk, last_seq, ready_at, ready_agent)
    VALUES (
        r.tenant, r.scope, p_prefix || '_asked_' || c.position, c.position, asked, true, 1, r.session_pk, 1,
        clock_timestamp(), asked
    ) RETURNING pk INTO new_pk;
    INSERT INTO turns (session_pk, seq, id, root_id, agent, input, metadata, options)
    VALUES (new_pk, 1, turn_id, turn_id, asked, c.question -> 'input', c.question -> 'metadata', c.question -> 'options');
    UPDATE replay_conversations SET status = 'running', session_pk = new_pk, turns_before = NULL
    WHERE replay_pk = r.pk AND position = c.position;
END $$;
