-- What a model with no known price counts for against a budget, in US dollars for a million tokens.
CREATE FUNCTION default_prices() RETURNS json LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"input": 5, "output": 25}'::json
$$;

-- What a model call with no known price counts for. It is 0 for one whose price is known.
CREATE FUNCTION estimated_cost_of(step steps) RETURNS numeric LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN step.cost IS NULL THEN (
        (step.usage ->> 'input_tokens')::numeric * (default_prices() ->> 'input')::numeric
        + (step.usage ->> 'output_tokens')::numeric * (default_prices() ->> 'output')::numeric
    ) / 1000000 ELSE 0 END
$$;

CREATE FUNCTION budget_of(p_tenant text) RETURNS numeric LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT budget FROM tenants WHERE name = p_tenant);
END $$;

-- What the tenant has spent this month. One statement reads the three tables, so neither a turn's end nor a roll-up can
-- hide or double anything.
CREATE FUNCTION spending_of(p_tenant text, OUT priced numeric, OUT estimated numeric) LANGUAGE plpgsql AS $$
DECLARE
    since timestamptz := date_trunc('month', clock_timestamp(), 'UTC');
BEGIN
    SELECT coalesce(sum(cost), 0), coalesce(sum(estimated_cost), 0) INTO priced, estimated FROM (
        SELECT cost, estimated_cost FROM usage_totals
        WHERE grain = 'month' AND tenant = p_tenant AND scope = '' AND at = since
        UNION ALL
        SELECT cost, estimated_cost FROM usage_log WHERE tenant = p_tenant AND model_calls > 0 AND at >= since
        UNION ALL
        SELECT cost, estimated_cost FROM unfinished_usage WHERE tenant = p_tenant AND month = since
    ) spent;
END $$;

-- The fields of a `Budget`. Estimates count only against a budget.
CREATE FUNCTION spent_this_month(p_tenant text) RETURNS json LANGUAGE sql AS $$
    SELECT json_build_object(
        'tenant', p_tenant, 'budget', budget, 'spent', priced + counted, 'estimated', counted,
        'default_prices', default_prices()
    )
    FROM budget_of(p_tenant) budget, spending_of(p_tenant),
        LATERAL (SELECT CASE WHEN budget IS NULL THEN 0 ELSE estimated END) estimates (counted)
$$;

CREATE FUNCTION is_over_budget(p_tenant text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    allowed numeric := budget_of(p_tenant);
BEGIN
    IF allowed IS NULL THEN
        RETURN false;
    END IF;
    RETURN (SELECT priced + estimated >= allowed FROM spending_of(p_tenant));
END $$;

CREATE FUNCTION budget_allowance(p_tenant text) RETURNS json LANGUAGE sql AS $$
    SELECT CASE WHEN budget_of(p_tenant) IS NOT NULL
        THEN json_build_object('waiting_for', CASE WHEN is_over_budget(p_tenant) THEN 'budget' END) END
$$;

CREATE FUNCTION budget_refusal(p_tenant text) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN is_over_budget(p_tenant) THEN json_build_object(
        'status', 429, 'code', 'budget_exceeded',
        'message', 'This month''s budget is used up. It starts again on the 1st (UTC), or when an operator raises it.'
    ) END;
END $$;

-- The same, under the settings that a call from Python needs.
CREATE FUNCTION check_budget(p_tenant text) RETURNS json LANGUAGE sql AS 'SELECT budget_refusal(p_tenant)';

-- Whether a used-up budget refuses this turn, rather than let it wait. The budget refuses only a turn that calls an
-- agent, and whose sender can ask again later. A schedule's turn has such a sender once it is retried or regenerated.
CREATE FUNCTION is_refusable(t turns, s sessions) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT t.kind = 'reply' AND t.owed IS NOT TRUE AND s.paused IS NOT TRUE AND t.options -> 'relayed' IS NULL
        AND (t.trigger <> 'schedule' OR coalesce(t.root_id, t.replaces) IS NOT NULL)
$$;

CALL called_from_python('spent_this_month', 'check_budget');
