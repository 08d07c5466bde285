-- Whether a turn keeps its own input and its own reply, whatever is submitted after it.
CREATE FUNCTION stands_alone(t turns) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT t.kind = 'append' OR t.skipped IS NOT NULL OR t.trigger <> 'message' OR t.options -> 'resume' IS NOT NULL
$$;

-- The last turn that a merge or an interrupt ending at p_seq may not reach back to.
CREATE FUNCTION last_barrier(p_session_pk bigint, p_head_seq integer, p_seq integer) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(max(CASE WHEN stands_alone(t) THEN seq ELSE seq - 1 END), 0)
        FROM turns t
        WHERE session_pk = p_session_pk AND seq BETWEEN p_head_seq AND p_seq
            AND (handoff OR (finished_at IS NULL AND stands_alone(t)))
    );
END $$;

-- p_turn has the columns of the turn that its sender chooses. p_agents maps each agent open to the tenant to the
-- defaults it gives a turn, since only the locked session row can say which agent applies.
-- Returns {"outcome": ...}; only "created" has written anything.
CREATE FUNCTION submit_turn(
    p_tenant text, p_scope text, p_session_id text, p_hash integer, p_turn json, p_input json,
    p_agents jsonb, p_default_agent text, p_max_backlog integer,
    p_handoff boolean DEFAULT false, p_as_guest boolean DEFAULT false,
    p_idempotency_key text DEFAULT NULL, p_fingerprint text DEFAULT NULL,
    p_tenant_full boolean DEFAULT false, p_hidden boolean DEFAULT false, p_must_exist boolean DEFAULT false,
    p_may_interrupt boolean DEFAULT false, p_per_minute integer DEFAULT NULL, p_per_day integer DEFAULT NULL,
    p_with_reason boolean DEFAULT true, p_question_id text DEFAULT NULL
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    t turns := json_populate_record(NULL::turns, p_turn);
    seen idempotency_keys;
    turn_agent text;
    defaults jsonb;
    policy text;
    was_idle boolean;
    refusal json;
    typing_until timestamptz;
    wait double precision;
BEGIN
    t.input := p_input;
    LOOP
        SELECT * INTO s FROM sessions
        WHERE tenant = p_tenant AND scope = p_scope AND id = p_session_id FOR NO KEY UPDATE;

        IF s.pk IS NOT NULL AND p_idempotency_key IS NOT NULL THEN
            SELECT * INTO seen FROM idempotency_keys WHERE session_pk = s.pk AND key = p_idempotency_key;
            IF FOUND THEN
                SELECT * INTO t FROM turns WHERE id = seen.result;
                RETURN json_build_object(
                    'outcome', 'repeated', 'id', t.id, 'status', t.status, 'session_pk', s.pk,
                    'turn', turn_json(t, s), 'fingerprint', seen.fingerprint
                );
            END IF;
        END IF;

        turn_agent := CASE WHEN t.kind = 'reply' THEN coalesce(t.agent, s.agent, p_default_agent) END;
        defaults := p_agents -> turn_agent;
        policy := coalesce(t.on_busy, CASE WHEN t.trigger = 'message' THEN defaults ->> 'on_busy' END, 'enqueue');
        -- The agent is given the value alone, so a message that was joined to it would be lost.
        IF t.options -> 'resume' IS NOT NULL AND policy <> 'reject' THEN
            policy := 'enqueue';
        END IF;
        was_idle := s.ready_at IS NULL;
        IF s.pk IS NULL AND p_must_exist THEN
            RETURN json_build_object('outcome', 'no_session');
        ELSIF t.kind = 'reply' AND defaults IS NULL THEN
            RETURN json_build_object('outcome', 'unknown_agent', 'agent', turn_agent);
        ELSIF turn_agent <> s.agent AND NOT p_handoff AND NOT p_as_guest THEN
            RETURN json_build_object('outcome', 'agent_mismatch', 'agent', s.agent);
        ELSIF policy = 'reject' AND NOT was_idle THEN
            RETURN json_build_object('outcome', 'session_busy');
        ELSIF policy = 'interrupt' AND NOT was_idle AND NOT p_may_interrupt THEN
            RETURN json_build_object('outcome', 'must_interrupt');
        ELSIF s.last_seq - s.head_seq + 1 >= p_max_backlog THEN
            RETURN json_build_object('outcome', 'session_full');
        ELSIF p_tenant_full THEN
            RETURN json_build_object('outcome', 'tenant_full');
        END IF;
        IF p_question_id IS NOT NULL THEN
            IF p_question_id IS DISTINCT FROM open_question(s.pk) ->> 'id' THEN
                RETURN json_build_object('outcome', 'no_question');
            END IF;
        END IF;
        refusal := refusal_of(t, s, p_tenant, p_scope);
        IF refusal IS NOT NULL THEN
            RETURN json_build_object('outcome', 'refused', 'refusal', refusal);
        ELSIF p_per_minute IS NOT NULL THEN
            SELECT max(extract(epoch FROM created_at + rate.period - clock_timestamp())) INTO wait
            FROM (VALUES (p_per_minute, interval '1 minute'), (p_per_day, interval '24 hours')) rate (most, period)
            JOIN turns ON session_pk = s.pk AND seq = s.last_seq - rate.most + 1;
            IF wait > 0 THEN
                RETURN json_build_object('outcome', 'too_fast', 'wait', wait);
            END IF;
        END IF;

        EXIT WHEN s.pk IS NOT NULL;
        INSERT INTO sessions (tenant, scope, id, hash, agent, hidden)
        VALUES (p_tenant, p_scope, p_session_id, p_hash, turn_agent, p_hidden)
        ON CONFLICT DO NOTHING RETURNING * INTO s;
        -- Otherwise another request has just created it: lock that row and check again.
        EXIT WHEN FOUND;
    END LOOP;

    IF policy = 'merge' AND NOT s.paused AND (defaults ->> 'merge_wait')::double precision > 0 THEN
        typing_until := clock_timestamp() + make_interval(secs => (defaults ->> 'merge_wait')::double precision);
    END IF;
    t.agent := turn_agent;
    t.reply_to := coalesce(t.reply_to, CASE WHEN t.trigger = 'message' THEN defaults ->> 'reply_to'
        ELSE last_reply_to(s.pk, defaults ->> 'reply_to') END);
    t := on_turn_accepted(t, s);
    INSERT INTO turns (
        session_pk, seq, id, root_id, kind, agent, handoff, on_busy, input, metadata, options, reply_to,
        reply_to_is_default, trigger, owed, replaces, skipped, not_before, waiting_for, routed_by, routed_to, trace,
        attachments
    ) VALUES (
        s.pk, s.last_seq + 1, t.id, coalesce(t.root_id, t.id), t.kind, t.agent,
        coalesce(t.agent <> s.agent AND NOT p_as_guest, false), policy, t.input, coalesce(t.metadata, '{}'), t.options,
        t.reply_to, t.reply_to = p_agents -> coalesce(turn_agent, s.agent, p_default_agent) ->> 'reply_to',
        t.trigger, t.owed IS TRUE, t.replaces,
        CASE WHEN s.paused AND t.kind = 'reply' THEN 'paused' END,
        typing_until, CASE WHEN typing_until IS NOT NULL THEN 'merge' END, t.routed_by, t.routed_to, t.trace,
        t.attachments
    ) RETURNING * INTO t;
    IF p_idempotency_key IS NOT NULL THEN
        INSERT INTO idempotency_keys VALUES (s.pk, p_idempotency_key, p_fingerprint, t.id);
    END IF;
    IF typing_until IS NOT NULL AND NOT was_idle THEN
        -- Each earlier turn of the burst waits longer, up to its own cap, so steady typing still gets an answer.
        UPDATE turns SET not_before = least(
            typing_until, created_at + make_interval(secs => (defaults ->> 'merge_max_wait')::double precision)
        )
        WHERE session_pk = s.pk AND seq >= s.head_seq AND seq > (SELECT last_barrier(s.pk, s.head_seq, t.seq))
            AND waiting_for = 'merge' AND finished_at IS NULL AND not_before > clock_timestamp();
    END IF;

    UPDATE sessions SET
        last_seq = t.seq,
        agent = CASE WHEN p_as_guest THEN agent ELSE coalesce(turn_agent, agent) END,
        past_agents = CASE WHEN t.handoff THEN agent::text || array_remove(past_agents, agent::text COLLATE "default")
            ELSE past_agents END,
        expire_after_seconds = CASE WHEN own_expiry OR t.kind = 'append' OR p_as_guest THEN expire_after_seconds
            ELSE (defaults ->> 'expire_after')::double precision END,
        ready_at = coalesce(ready_at, t.not_before, t.created_at),
        ready_agent = CASE WHEN was_idle THEN needed_agent(t) ELSE ready_agent END,
        updated_at = CASE WHEN was_idle THEN t.created_at ELSE updated_at END
    WHERE pk = s.pk;
    IF typing_until IS NOT NULL AND NOT was_idle AND s.worker IS NULL THEN
        PERFORM release_session(s.pk, s.head_seq);
    END IF;

    RETURN json_build_object(
        'outcome', 'created', 'id', t.id, 'status', t.status, 'session_pk', s.pk,
        'turn', turn_json(t, s, p_with_reason), 'was_idle', was_idle,
        'interrupts', policy = 'interrupt' AND NOT was_idle
    );
END $$;

-- Unfinished live turns. Those cancelled in the middle of a queue count until the turns ahead have ended.
CREATE FUNCTION tenant_backlog(p_tenant text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(sum(last_seq - head_seq + 1), 0) FROM sessions
        WHERE ready_at IS NOT NULL AND priority = 0 AND tenant = p_tenant
    );
END $$;

CREATE FUNCTION backlog_and_workers(p_tenant text) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN json_build_array(tenant_backlog(p_tenant), shard_workers());
END $$;

CALL called_from_python('submit_turn', 'last_barrier', 'tenant_backlog', 'backlog_and_workers');
