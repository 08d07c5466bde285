-- A turn that an agent ran counts once, under the model of its last call, so that every grouping has the same sum.
CREATE FUNCTION log_turn(t turns, s sessions) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    model text;
BEGIN
    IF served_by(t) IS NULL THEN
        RETURN;
    ELSIF t.usage IS NOT NULL THEN
        SELECT left(name, 200) INTO model FROM steps
        WHERE session_pk = t.session_pk AND root_id = t.root_id AND turn_id = t.id AND usage IS NOT NULL
            AND agent = served_by(t)
        ORDER BY started_at DESC LIMIT 1;
    END IF;
    INSERT INTO usage_log (tenant, scope, at, agent, version, model, status, replay, turns)
    VALUES (s.tenant, s.scope, t.finished_at, served_by(t), t.agent_version, model, t.status, s.priority > 0, 1);
END $$;

-- When a model call counts. A turn may wait for the next month's budget, and must not spend it on earlier calls.
CREATE FUNCTION spent_at(step steps, t turns) RETURNS timestamptz LANGUAGE sql AS $$
    SELECT least(step.finished_at, coalesce(t.finished_at, clock_timestamp()))
$$;

-- Counts model calls of a turn that has not ended. Only a budget needs to know of them this early.
CREATE FUNCTION count_unfinished(t turns, s sessions, p_step_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF budget_of(s.tenant) IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO unfinished_usage AS old
    SELECT s.pk, t.id, date_trunc('month', spent_at(step, t), 'UTC'), s.tenant,
        coalesce(sum(step.cost::numeric), 0), sum(estimated_cost_of(step))
    FROM steps step WHERE step.session_pk = s.pk AND step.root_id = t.root_id AND step.id = ANY (p_step_ids)
    GROUP BY 3
    ON CONFLICT (session_pk, turn_id, month) DO UPDATE SET
        cost = old.cost + excluded.cost, estimated_cost = old.estimated_cost + excluded.estimated_cost;
END $$;

-- Logs all of an ended turn's model calls, or those with the given ids.
CREATE FUNCTION log_model_calls(t turns, p_step_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM unfinished_usage WHERE session_pk = t.session_pk AND turn_id = t.id;
    INSERT INTO usage_log
    SELECT s.tenant, s.scope, spent_at(step, t), step.agent,
        coalesce(served_version(step.worker, step.agent), CASE WHEN step.agent = t.served_by THEN t.agent_version END),
        left(step.name, 200), t.status, s.priority > 0, 0, 1, (step.cost IS NULL)::integer,
        (step.usage ->> 'input_tokens')::bigint, (step.usage ->> 'output_tokens')::bigint,
        (step.usage ->> 'cached_tokens')::bigint, (step.usage ->> 'reasoning_tokens')::bigint, coalesce(step.cost, 0),
        estimated_cost_of(step)
    FROM steps step JOIN sessions s ON s.pk = step.session_pk
    WHERE step.session_pk = t.session_pk AND step.root_id = t.root_id AND step.turn_id = t.id
        AND step.usage IS NOT NULL AND (p_step_ids IS NULL OR step.id = ANY (p_step_ids));
END $$;

-- Moves usage_log into the totals. With p_erased, the totals of that scope of p_tenant also lose its name.
CREATE FUNCTION roll_up_usage(p_tenant text DEFAULT NULL, p_erased text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Two roll-ups at once could update the same totals in different orders and deadlock.
    PERFORM pg_advisory_xact_lock(hashtext('turnlane.roll_up'), 1);
    WITH logged AS (DELETE FROM usage_log RETURNING *), renamed AS (
        DELETE FROM usage_totals WHERE grain = 'scope' AND tenant = p_tenant AND scope = p_erased
        RETURNING tenant, scope, at, agent, version, model, status, replay, turns, model_calls, unpriced_calls,
            input_tokens, output_tokens, cached_tokens, reasoning_tokens, cost, estimated_cost
    ), taken AS (SELECT *, true AS is_new FROM logged UNION ALL SELECT *, false FROM renamed)
    INSERT INTO usage_totals AS old
    SELECT
        md5(json_build_array(
            g.grain, tenant, g.scope, extract(epoch FROM g.at)::bigint, agent, version, model, status, replay
        )::text)::uuid,
        g.grain, tenant, g.scope, g.at, agent, version, model, status, replay,
        sum(turns), sum(model_calls), sum(unpriced_calls), sum(input_tokens), sum(output_tokens),
        sum(cached_tokens), sum(reasoning_tokens), sum(cost), sum(estimated_cost)
    FROM taken, LATERAL (VALUES
        ('scope', CASE WHEN (tenant, taken.scope) = (p_tenant, p_erased) THEN '[erased]' ELSE taken.scope END,
            date_trunc('hour', taken.at, 'UTC')),
        ('hour', '', date_trunc('hour', taken.at, 'UTC')),
        ('month', '', date_trunc('month', taken.at, 'UTC'))
    ) g (grain, scope, at)
    WHERE is_new OR g.grain = 'scope'
    GROUP BY g.grain, tenant, g.scope, g.at, agent, version, model, status, replay
    ON CONFLICT (key) DO UPDATE SET
        turns = old.turns + excluded.turns,
        model_calls = old.model_calls + excluded.model_calls,
        unpriced_calls = old.unpriced_calls + excluded.unpriced_calls,
        input_tokens = old.input_tokens + excluded.input_tokens,
        output_tokens = old.output_tokens + excluded.output_tokens,
        cached_tokens = old.cached_tokens + excluded.cached_tokens,
        reasoning_tokens = old.reasoning_tokens + excluded.reasoning_tokens,
        cost = old.cost + excluded.cost,
        estimated_cost = old.estimated_cost + excluded.estimated_cost;
END $$;

CALL called_from_python('roll_up_usage');
