-- The caller of each of these holds the replay's row lock.

-- Keeps a conversation's stored session from being erased, and returns false if that is under way. Erasing a session
-- cascades into its copies, in an order of its own. Holding the source first, or else leaving the conversation for
-- later, keeps the two from deadlocking.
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
    DELETE FROM replay_conversations WHERE source_pk = p_source_pk;
    -- Also those that have outlived their replay, as when its scope was erased while it ran.
    DELETE FROM sessions WHERE source_pk = p_source_pk AND priority > 0;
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
-- Returns {"queued": sessions made, "end": why the replay is over, or null}. With p_may_plan it returns null instead,
-- before it queues anything, if scenarios need their next move. The caller works those out, and calls it again.
CREATE FUNCTION advance_replay(p_replay_pk bigint, p_may_plan boolean) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    r replays;
    c replay_conversations;
    got record;
    prefix text;
    collected boolean := false;
    is_planning boolean;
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
    is_planning := r.kind = 'scenarios'
        AND EXISTS (SELECT FROM replay_conversations WHERE replay_pk = r.pk AND status = 'planning');
    IF is_planning AND p_may_plan THEN
        RETURN NULL;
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
            IF c.question IS NULL THEN
                PERFORM queue_replay_turns(r, c, prefix);
            ELSE
                PERFORM queue_replay_question(r, c, prefix);
            END IF;
            queued := queued + 1;
        END LOOP;
    END IF;
    RETURN json_build_object('queued', queued, 'end', CASE
        WHEN running + queued > 0 THEN NULL
        WHEN NOT is_planning AND NOT EXISTS (SELECT FROM replay_conversations WHERE waiting_in = r.pk)
            THEN 'completed'
        ELSE stop END);
END $$;

-- A page of results, which needs no lock. A running conversation's are still in its session's turns.
CREATE FUNCTION replay_results(p_replay_pk bigint, p_position integer, p_turn integer, p_limit integer)
RETURNS TABLE (
    place integer, number integer, conversation text, input json, recorded json, status text, output json,
    error json, usage json, latency_ms double precision, served_by text, agent_version text, cost double precision,
    verdict json, judged_by text, test json, recorded_version text, recorded_acts json, acts json,
    doubts text[]
) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT kept.position, kept.turn, c.id COLLATE "default", kept.input, kept.recorded,
        coalesce(kept.status, replayed_status(t.*)) COLLATE "default", coalesce(kept.output, t.output),
        coalesce(kept.error, replayed_error(t.*)),
        coalesce(kept.usage, t.usage),
        coalesce(kept.latency_ms, round(extract(epoch FROM t.finished_at - t.started_at) * 1000, 1)),
        coalesce(kept.served_by, t.served_by) COLLATE "default",
        coalesce(kept.agent_version, t.agent_version) COLLATE "default", coalesce(kept.cost, t.cost),
        kept.verdict, kept.judged_by COLLATE "default", kept.test, kept.given ->> 'agent_version',
        kept.given -> 'acts', coalesce(kept.acts, acts_of(t.*)), ARRAY(
            SELECT key FROM json_each_text(c.doubts) WHERE value::integer <= kept.turn
            UNION ALL SELECT json_array_elements_text(t.doubts)
        )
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
