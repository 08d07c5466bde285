-- The agent that a worker must have to run this turn. Null if any worker will do.
-- A pause keeps an agent from speaking, but not from doing what it owes.
CREATE FUNCTION needed_agent(t turns) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN t.kind = 'reply' AND (t.skipped IS NULL OR t.owed)
        THEN coalesce(t.fallback_agent, t.routed_to, t.agent) END
$$;

-- The agent of its latest attempt. Turns from before revision 0011 did not store that.
CREATE FUNCTION served_by(t turns) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN t.attempts > 0 THEN coalesce(t.served_by, needed_agent(t)) END
$$;

CREATE FUNCTION can_run(p_agent text, p_agents text[]) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT p_agent IS NULL OR p_agent = ANY (p_agents)
$$;

CREATE FUNCTION tenant_is_full(p_tenant text, p_except_pk bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM tenants
        WHERE name = p_tenant AND max_running IS NOT NULL AND max_running <= (
            SELECT count(*) FROM sessions
            WHERE worker IS NOT NULL AND tenant = p_tenant AND pk <> p_except_pk
                AND (ready_at > clock_timestamp() OR NOT is_abandoned(sessions))
        )
    );
END $$;

-- Takes the lease for the session's next turn and returns the claim, or null if this worker cannot run it now.
-- The caller has locked `s` in an earlier statement: one statement would read rows from before the lock.
CREATE FUNCTION start_attempt(s sessions, p_worker text, p_agents text[], p_lease double precision)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    head turns := on_turn_due(first_unfinished(s.pk, s.head_seq), s);
    last turns := head;
    neighbour turns;
    moment timestamptz := clock_timestamp();
    inputs json;
    merged_traces json;
BEGIN
    IF head.seq IS NULL OR head.not_before > moment OR can_run(needed_agent(head), p_agents) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    IF EXISTS (SELECT FROM tenants WHERE name = s.tenant AND max_running IS NOT NULL) THEN
        -- Without the lock, concurrent claims would each pass the check, and together exceed the limit.
        PERFORM pg_advisory_xact_lock(hashtext('turnlane.tenant'), hashtext(s.tenant));
        IF tenant_is_full(s.tenant, s.pk) THEN
            RETURN NULL;
        END IF;
    END IF;

    -- Merged turns are fixed at their first attempt: saved tool calls answer those inputs and no others.
    IF head.merged_into IS NOT NULL THEN
        SELECT * INTO last FROM turns WHERE id = head.merged_into;
    ELSIF head.on_busy = 'merge' AND head.attempts = 0 AND head.skipped IS NULL THEN
        FOR neighbour IN
            SELECT * FROM turns WHERE session_pk = s.pk AND seq > head.seq ORDER BY seq LIMIT 99
        LOOP
            EXIT WHEN neighbour.handoff;
            CONTINUE WHEN neighbour.finished_at IS NOT NULL;
            EXIT WHEN neighbour.on_busy <> 'merge' OR neighbour.skipped IS NOT NULL;
            last := neighbour;
        END LOOP;
    END IF;

    WITH started AS (
        UPDATE turns SET
            status = 'running',
            attempts = attempts + 1,
            -- A turn still marked running was left by a worker that died or froze.
            crashes = crashes + (status = 'running')::integer,
            merged_into = nullif(last.id, id),
            state_before = CASE WHEN s.state_on_turn THEN state_before ELSE s.state END,
            worker = p_worker,
            served_by = needed_agent(head),
            agent_version = served_version(p_worker, needed_agent(head)),
            routed_by = head.routed_by,
            routed_to = head.routed_to,
            started_at = coalesce(started_at, moment),
            not_before = NULL,
            waiting_for = NULL
        WHERE session_pk = s.pk AND seq BETWEEN head.seq AND last.seq AND finished_at IS NULL
        RETURNING id, seq, input, trace
    )
    SELECT json_agg(json_build_array(id, seq, input) ORDER BY seq),
        json_agg(trace) FILTER (WHERE trace IS NOT NULL AND seq < last.seq)
    INTO inputs, merged_traces FROM started;
    IF is_by_person(head) THEN
        inputs := inputs_with_questions(head);
    END IF;

    UPDATE sessions SET
        fence = fence + 1,
        worker = p_worker,
        head_seq = head.seq,
        ready_at = clock_timestamp() + make_interval(secs => p_lease),
        ready_agent = needed_agent(head)
    WHERE pk = s.pk
    RETURNING fence INTO s.fence;

    RETURN json_build_object(
        'session_pk', s.pk, 'fence', s.fence, 'tenant', s.tenant, 'scope', s.scope, 'session_id', s.id,
        'hash', s.hash, 'priority', s.priority, 'state', s.state, 'window_state', s.window_state,
        'instructions', s.instructions, 'epoch', s.epoch, 'last_position', s.last_position,
        'turn_id', last.id, 'root_id', last.root_id, 'agent', needed_agent(head), 'inputs', inputs,
        'metadata', last.metadata, 'options', last.options,
        'progress', CASE WHEN last.attempts > 0 THEN progress_of(s.pk, last.seq) END,
        'steps', CASE WHEN last.attempts > 0 OR last.root_id <> last.id THEN saved_steps(s.pk, last.root_id) END,
        'state_has_moved', CASE WHEN last.attempts > 0 AND s.late_fence IS NOT NULL THEN EXISTS (
            SELECT FROM steps WHERE session_pk = s.pk AND late_fence IS NOT NULL AND turn_id <> last.id
                AND finished_at > last.started_at
        ) END,
        'hidden_calls', CASE WHEN s.has_hidden_calls
            THEN hidden_calls(s.pk, last.root_id <> last.id OR last.replaces IS NOT NULL) END,
        'earlier_agents', array_remove(ARRAY[head.routed_to, head.agent, s.agent]::text[] || s.past_agents, NULL),
        'owner', head.agent, 'session_metadata', s.metadata,
        -- The features' own fields, as `'name', expression,`.
        -- hook: claim_fields
        'trigger', last.trigger, 'paused', last.skipped IS NOT NULL,
        'attempt', last.attempts + 1, 'failures', last.failures,
        'crashes', last.crashes + (last.status = 'running')::integer,
        'waited_for', head.waiting_for, 'has_reply_to', last.reply_to IS NOT NULL,
        'allowance', allowance_of(s.tenant),
        'trace', last.trace, 'merged_traces', merged_traces,
        -- A session's `updated_at` is when its last attempt released it.
        'waited_seconds', date_part('epoch', moment - CASE WHEN last.attempts = 0 THEN last.created_at
            ELSE greatest(s.updated_at, last.started_at) END)
    );
END $$;

-- False for one lease after a restart of PostgreSQL, when every lease looks expired although its worker may be alive.
CREATE FUNCTION may_take_over(p_allowed boolean, p_lease double precision) RETURNS boolean
LANGUAGE sql AS $$
    SELECT p_allowed AND clock_timestamp() > pg_postmaster_start_time() + make_interval(secs => p_lease)
$$;

-- Whether the session's worker is dead. An expired lease does not prove that, since a heartbeat skips locked rows.
CREATE FUNCTION is_abandoned(s sessions) RETURNS boolean LANGUAGE sql AS $$
    SELECT NOT EXISTS (SELECT FROM workers WHERE id = s.worker AND alive_until > clock_timestamp())
$$;

-- Answers a wake-up. Returns {"claim": ...}, or {"ready_in": seconds} if the next turn is not due yet.
CREATE FUNCTION claim_session(
    p_session_pk bigint, p_worker text, p_agents text[], p_lease double precision, p_take_over boolean
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
BEGIN
    SELECT * INTO s FROM sessions
    WHERE pk = p_session_pk AND (worker IS NULL OR (
        worker <> p_worker AND ready_at < clock_timestamp() AND may_take_over(p_take_over, p_lease)
        AND is_abandoned(sessions)
    ))
    FOR NO KEY UPDATE;
    IF s.ready_at IS NULL THEN
        RETURN '{}';
    ELSIF s.ready_at > clock_timestamp() THEN
        RETURN json_build_object('hash', s.hash, 'ready_in', extract(epoch FROM s.ready_at - clock_timestamp()));
    END IF;
    RETURN json_build_object('claim', start_attempt(s, p_worker, p_agents, p_lease));
END $$;

-- Each (priority, tenant) with unfinished turns, by one index probe each, however long its backlog.
CREATE FUNCTION busy_tenants() RETURNS TABLE (priority smallint, tenant text) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE busy AS (
        (SELECT priority, tenant FROM sessions WHERE ready_at IS NOT NULL ORDER BY priority, tenant LIMIT 1)
        UNION ALL
        SELECT following.* FROM busy, LATERAL (
            SELECT s.priority, s.tenant FROM sessions s
            WHERE s.ready_at IS NOT NULL AND (s.priority, s.tenant) > (busy.priority, busy.tenant)
            ORDER BY s.priority, s.tenant LIMIT 1
        ) following
    )
    SELECT * FROM busy
$$;

-- A session gets p_grace seconds to reach its shard's owner. Those of a lower priority are sent to no shard.
CREATE FUNCTION overdue_before(p_priority smallint, p_grace double precision) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT statement_timestamp() - make_interval(secs => CASE WHEN p_priority = 0 THEN p_grace ELSE 0 END)
$$;

CREATE FUNCTION any_overdue(p_agents text[], p_grace double precision) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM busy_tenants() busy, LATERAL (
            SELECT FROM sessions s
            WHERE s.priority = busy.priority AND s.tenant = busy.tenant
                AND s.ready_at <= overdue_before(busy.priority, p_grace)
                AND can_run(s.ready_agent, p_agents) AND (s.worker IS NULL OR is_abandoned(s))
            ORDER BY s.ready_at LIMIT 1
        ) overdue
        WHERE NOT tenant_is_full(busy.tenant, 0)
    );
END $$;

-- Claims the longest-waiting overdue session of the first tenant after p_after_tenant that has one.
CREATE FUNCTION claim_overdue(
    p_worker text, p_agents text[], p_lease double precision, p_take_over boolean,
    p_grace double precision, p_after_tenant text
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    busy record;
    s sessions;
    take_over boolean := may_take_over(p_take_over, p_lease);
BEGIN
    FOR busy IN
        SELECT * FROM busy_tenants() b ORDER BY b.priority, b.tenant <= p_after_tenant, b.tenant
    LOOP
        CONTINUE WHEN tenant_is_full(busy.tenant, 0);
        SELECT * INTO s FROM sessions
        WHERE priority = busy.priority AND tenant = busy.tenant
            AND ready_at <= overdue_before(busy.priority, p_grace)
            AND can_run(ready_agent, p_agents)
            AND (worker IS NULL OR (take_over AND worker <> p_worker AND is_abandoned(sessions)))
        ORDER BY ready_at LIMIT 1
        FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND THEN
            RETURN start_attempt(s, p_worker, p_agents, p_lease);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION begin_trace(p_session_pk bigint, p_id text, p_trace json) RETURNS void LANGUAGE sql AS $$
    SELECT FROM sessions WHERE pk = p_session_pk FOR NO KEY UPDATE;
    UPDATE turns SET trace = p_trace WHERE id = p_id;
$$;

CALL called_from_python('claim_session', 'claim_overdue', 'begin_trace');
