-- One statement reads both tables, so a roll-up in between can neither hide nor double anything.
CREATE FUNCTION spent_this_month(p_tenant text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    month timestamptz := date_trunc('month', clock_timestamp(), 'UTC');
BEGIN
    RETURN (SELECT coalesce(sum(cost), 0) FROM (
        SELECT cost FROM usage_totals WHERE grain = 'month' AND tenant = p_tenant AND scope = '' AND at = month
        UNION ALL
        SELECT cost FROM usage_log WHERE tenant = p_tenant AND cost > 0 AND at >= month
    ) spent);
END $$;

CREATE FUNCTION is_over_budget(p_tenant text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    allowed numeric := (SELECT budget FROM tenants WHERE name = p_tenant);
BEGIN
    RETURN CASE WHEN allowed IS NULL THEN false ELSE spent_this_month(p_tenant) >= allowed END;
END $$;

CREATE FUNCTION budget_refusal(p_tenant text) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN is_over_budget(p_tenant) THEN json_build_object(
        'status', 429, 'code', 'budget_exceeded',
        'message', 'This month''s budget is used up. It starts again on the 1st (UTC), or when an operator raises it.'
    ) END;
END $$;

-- The same, under the settings that a call from Python needs.
CREATE FUNCTION check_budget(p_tenant text) RETURNS json LANGUAGE sql AS 'SELECT budget_refusal(p_tenant)';

-- The budget refuses only a turn that calls an agent, and whose sender can ask again later. A schedule's turn has
-- such a sender once it is retried or regenerated.
CREATE FUNCTION is_refusable(t turns, s sessions) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT t.kind = 'reply' AND t.owed IS NOT TRUE AND s.paused IS NOT TRUE
        AND (t.trigger <> 'schedule' OR coalesce(t.root_id, t.replaces) IS NOT NULL)
$$;

CALL called_from_python('spent_this_month', 'check_budget');
