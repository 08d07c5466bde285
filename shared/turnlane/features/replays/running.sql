-- The caller of each of these holds the replay's row lock.

-- Erasing a session cascades into its copies, in an order of its own. Holding the source first, or else
-- leaving the conversation for later, keeps the two from deadlocking.
CREATE FUNCTION hold_replay_source(p_source_pk bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN p_source_pk IS NULL
        OR EXISTS (SELECT FROM sessions WHERE pk = p_source_pk FOR KEY SHARE SKIP LOCKED);
END $$;

-- Takes a session out of every replay, as erasing it would: any later replayed turn may repeat a deleted message.
-- This one needs no replay's lock, since locking the source keeps out whoever would hold it.
CREATE FUNCTION forget_replay_source(p_source_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE pk = p_source_pk FOR UPDATE;
    WITH copies AS (DELETE FROM replay_conversations WHERE source_pk = p_source_pk RETURNING session_pk)
    DELETE FROM sessions WHERE pk IN (SELECT session_pk FROM copies);
END $$;

-- The history that turn p_turn starts from, when the turns before it ran in an earlier session.
CREATE FUNCTION replay_history(r replays, p_position integer, p_turn integer) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(m.message ORDER BY t.turn, part.place, m.place), '[]')
        FROM replay_turns t, LATERAL (VALUES
            (1, t.preamble),
            (2, CASE WHEN t.turn < p_turn AND (r.mode = 'recorded' OR t.output IS NOT NULL) THEN t.input END),
            (3, CASE WHEN t.turn = p_turn THEN NULL WHEN r.mode = 'recorded' THEN t.recorded ELSE t.output END)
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

-- Queues the conversation's next unbroken run of unfinished turns, in a new hidden session.
CREATE FUNCTION queue_replay_turns(r replays, c replay_conversations, p_prefix text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first integer;
    last integer;
    new_pk bigint;
    moment timestamptz := clock_timestamp();
    id_start text := 'turn_' || lpad(to_hex((extract(epoch FROM moment) * 1000)::bigint), 12, '0');
BEGIN
    SELECT min(turn), max(turn) INTO first, last FROM replay_turns
    WHERE replay_pk = r.pk AND position = c.position AND status IS NULL;
    -- With a budget, only one turn is queued at a time, so that spending is checked before each.
    last := CASE WHEN r.max_tokens IS NOT NULL OR EXISTS (SELECT FROM tenants WHERE name = r.tenant AND budget IS NOT NULL)
    THEN first ELSE least(last, (
        SELECT min(turn) - 1 FROM replay_turns
        WHERE replay_pk = r.pk AND position = c.position AND turn > first AND status IS NOT NULL
    )) END;

    INSERT INTO sessions (
        tenant, scope, id, hash, agent, hidden, priority, source_pk, window_state, last_seq, ready_at, ready_agent,
        instructions, state
    ) VALUES (
        -- In its source's scope, so that it reads the memory of that customer and of no other.
        r.tenant, coalesce((SELECT scope FROM sessions WHERE pk = c.source_pk), r.scope),
        p_prefix || '_' || c.position, c.position, r.agent, true, 1,
        coalesce(c.source_pk, r.session_pk), c.memory, last - first + 1, moment, r.agent, c.instructions,
        coalesce((
            SELECT state FROM replay_turns
            WHERE replay_pk = r.pk AND position = c.position AND turn < first AND state IS NOT NULL
            ORDER BY turn DESC LIMIT 1
        ), '{}')
    ) RETURNING pk INTO new_pk;

    WITH run AS MATERIALIZED (
        SELECT *, id_start || left(md5(gen_random_uuid()::text), 20) AS id FROM replay_turns
        WHERE replay_pk = r.pk AND position = c.position AND turn BETWEEN first AND last
    )
    INSERT INTO turns (session_pk, seq, id, root_id, agent, input, options)
    SELECT new_pk, turn - first + 1, id, id, r.agent, input, (
        SELECT json_object_agg(name, value) FROM (VALUES
            ('is_replay', 'true'::json),
            ('client_tools', c.client_tools),
            ('preamble', CASE WHEN turn = first AND turn > 1 THEN replay_history(r, c.position, turn) ELSE preamble END),
            ('recorded_output', CASE WHEN r.mode = 'recorded' THEN recorded END),
            ('recorded_tools', CASE WHEN r.tools = 'live' THEN NULL
                WHEN c.share_results THEN replay_tool_results(r.pk, c.position, turn) ELSE recorded_tools END)
        ) option (name, value) WHERE value IS NOT NULL
    ) FROM run;

    UPDATE replay_conversations SET status = 'running', session_pk = new_pk, turns_before = first - 1
    WHERE replay_pk = r.pk AND position = c.position;
END $$;

-- Takes the results of the conversation's session and erases it, if it is idle or is not to go on.
CREATE FUNCTION collect_replay_turns(
    r replays, c replay_conversations, OUT completed integer, OUT failed integer, OUT tokens bigint
) LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    ran text[];
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = c.session_pk FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM sessions WHERE pk = c.session_pk) THEN
        RETURN;
    END IF;
    WITH kept AS (
        UPDATE replay_turns kept SET
            status = t.status, output = t.output, state = t.state, error = t.error, usage = t.usage,
            served_by = t.served_by, agent_version = t.agent_version, cost = t.cost,
            latency_ms = round(extract(epoch FROM t.finished_at - t.started_at) * 1000, 1)
        FROM turns t
        WHERE t.session_pk = c.session_pk AND t.status IN ('completed', 'failed')
            AND kept.replay_pk = r.pk AND kept.position = c.position AND kept.turn = c.turns_before + t.seq
        RETURNING kept.status, kept.usage
    )
    SELECT count(*) FILTER (WHERE status = 'completed'), count(*) FILTER (WHERE status = 'failed'),
        sum((usage ->> 'total_tokens')::bigint)
    INTO completed, failed, tokens FROM kept;

    ran := ARRAY(
        SELECT DISTINCT coalesce(nullif(t.served_by, r.agent) || ' ', '') || coalesce(t.agent_version, 'unknown')
        FROM turns t WHERE t.session_pk = c.session_pk AND t.status IN ('completed', 'failed')
    );
    IF NOT ran <@ r.agent_versions THEN
        UPDATE replays SET agent_versions = ARRAY(SELECT DISTINCT unnest(agent_versions || ran) ORDER BY 1)
        WHERE pk = r.pk;
    END IF;
    IF s.ready_at IS NOT NULL THEN
        -- So that what its running turn has spent is counted.
        PERFORM end_turns(s.pk, s.head_seq, s.head_seq, 'cancelled');
    END IF;
    DELETE FROM sessions WHERE pk = s.pk;
    UPDATE replay_conversations SET session_pk = NULL, memory = s.window_state, status = CASE WHEN EXISTS (
        SELECT FROM replay_turns WHERE replay_pk = r.pk AND position = c.position AND status IS NULL
    ) THEN 'waiting' ELSE 'done' END
    WHERE replay_pk = r.pk AND position = c.position;
END $$;

-- How many more conversations the replay may start. Priority alone would not do: a live turn cannot take a
-- slot from a running one. So replays share three quarters of the slots, and each may always run one.
CREATE FUNCTION replay_room(r replays, p_running integer) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    allowed integer := (
        SELECT coalesce(sum(slots), 0) * 3 / 4 FROM workers
        WHERE alive_until > clock_timestamp() AND NOT draining AND r.agent = ANY (agents)
    );
    sharing integer := 1 + (
        SELECT count(*) FROM replays other, LATERAL (
            SELECT FROM replay_conversations WHERE waiting_in = other.pk
            ORDER BY position LIMIT 1
        ) has_more
        WHERE other.status IN ('running', 'cancelling') AND other.pk <> r.pk
    );
    taken integer := (SELECT count(*) FROM sessions WHERE ready_at IS NOT NULL AND priority = 1);
BEGIN
    RETURN greatest(
        least(r.concurrency - p_running, allowed / sharing - p_running, allowed - taken), (p_running = 0)::integer
    );
END $$;

-- Collects what has finished, and tops the queue up to the replay's concurrency.
-- Returns {"queued": sessions made, "end": why the replay is over, or null}.
CREATE FUNCTION advance_replay(p_replay_pk bigint) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    r replays;
    c replay_conversations;
    got record;
    prefix text;
    collected boolean := false;
    running integer;
    queued integer := 0;
    stop text;
BEGIN
    SELECT * INTO r FROM replays WHERE pk = p_replay_pk;
    FOR c IN
        SELECT * FROM replay_conversations own
        WHERE running_in = r.pk AND (
            r.status = 'cancelling' OR (SELECT ready_at FROM sessions WHERE pk = own.session_pk) IS NULL
            -- A replay stops at the budget, and does not wait for it.
            OR (SELECT waits_for_budget(s) AND is_over_budget(s.tenant) FROM sessions s WHERE pk = own.session_pk)
        )
    LOOP
        CONTINUE WHEN NOT hold_replay_source(c.source_pk);
        SELECT * INTO got FROM collect_replay_turns(r, c);
        r.completed := r.completed + coalesce(got.completed, 0);
        r.failed := r.failed + coalesce(got.failed, 0);
        r.total_tokens := r.total_tokens + coalesce(got.tokens, 0);
        collected := true;
    END LOOP;
    IF collected THEN
        UPDATE replays SET completed = r.completed, failed = r.failed, total_tokens = r.total_tokens
        WHERE pk = r.pk;
    END IF;

    SELECT count(*) INTO running FROM replay_conversations WHERE running_in = r.pk;
    stop := CASE
        WHEN r.status = 'cancelling' THEN 'requested'
        WHEN r.total_tokens >= r.max_tokens THEN 'max_tokens'
        WHEN is_over_budget(r.tenant) THEN 'budget_exceeded'
    END;
    IF stop IS NULL THEN
        SELECT id INTO prefix FROM sessions WHERE pk = r.session_pk;
        FOR c IN
            SELECT * FROM replay_conversations WHERE waiting_in = r.pk
            ORDER BY position LIMIT replay_room(r, running)
        LOOP
            CONTINUE WHEN NOT hold_replay_source(c.source_pk);
            PERFORM queue_replay_turns(r, c, prefix);
            queued := queued + 1;
        END LOOP;
    END IF;
    RETURN json_build_object('queued', queued, 'end', CASE
        WHEN running + queued > 0 THEN NULL
        WHEN NOT EXISTS (SELECT FROM replay_conversations WHERE waiting_in = r.pk)
            THEN 'completed'
        ELSE stop END);
END $$;

-- A page of results, which needs no lock. A running conversation's are still in its session's turns.
CREATE FUNCTION replay_results(p_replay_pk bigint, p_position integer, p_turn integer, p_limit integer)
RETURNS TABLE (
    place integer, number integer, conversation text, input json, recorded json, status text, output json,
    error json, usage json, latency_ms double precision, served_by text, agent_version text, cost double precision,
    verdict json
) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT kept.position, kept.turn, c.id COLLATE "default", kept.input, kept.recorded,
        coalesce(kept.status, t.status), coalesce(kept.output, t.output), coalesce(kept.error, t.error),
        coalesce(kept.usage, t.usage),
        coalesce(kept.latency_ms, round(extract(epoch FROM t.finished_at - t.started_at) * 1000, 1)),
        coalesce(kept.served_by, t.served_by) COLLATE "default",
        coalesce(kept.agent_version, t.agent_version) COLLATE "default", coalesce(kept.cost, t.cost),
        kept.verdict
    FROM (
        SELECT * FROM replay_turns own
        WHERE own.replay_pk = p_replay_pk AND (own.position, own.turn) > (p_position, p_turn)
        ORDER BY own.position, own.turn LIMIT p_limit
    ) kept
    -- OFFSET 0 keeps this an index probe a row: a join would read the whole replay for every page.
    CROSS JOIN LATERAL (
        SELECT * FROM replay_conversations own WHERE own.replay_pk = p_replay_pk AND own.position = kept.position OFFSET 0
    ) c
    LEFT JOIN LATERAL (
        SELECT * FROM turns WHERE session_pk = c.session_pk AND seq = kept.turn - c.turns_before OFFSET 0
    ) t ON true
    ORDER BY kept.position, kept.turn;
END $$;

CALL called_from_python('advance_replay', 'replay_results');
