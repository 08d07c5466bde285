-- The one public form of a turn: whatever shows or announces one carries this text.

CREATE FUNCTION iso(t timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT to_char(t AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
$$;

CREATE FUNCTION why_waiting(t turns, s sessions) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    needed text := needed_agent(t);
BEGIN
    IF t.not_before > clock_timestamp() THEN
        RETURN t.waiting_for;
    ELSIF t.seq > s.head_seq THEN
        RETURN 'earlier_turn';
    ELSIF NOT EXISTS (
        SELECT FROM workers
        WHERE alive_until > clock_timestamp() AND NOT draining AND can_run(needed, agents)
    ) THEN
        RETURN 'no_worker';
    ELSIF tenant_is_full(s.tenant, s.pk) THEN
        RETURN 'tenant_limit';
    END IF;
    RETURN 'free_slot';
END $$;

CREATE FUNCTION turn_json(t turns, s sessions, p_with_reason boolean DEFAULT true) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT row_to_json(turn) FROM (
        SELECT
            t.id, 'turn' AS object, s.tenant, s.scope, s.id AS session_id, t.seq, t.kind, t.agent, t.status,
            t.input, t.output, t.output_text, t.output_json, t.question, t.incomplete, t.merged_into,
            t.replaces, t.replaced_by,
            coalesce(t.prompt_changes, '[]') AS prompt_changes,
            CASE WHEN t.status = 'completed' THEN t.skipped END AS skipped,
            t.error, t.last_error, t.attempts, t.worker, t.fallback_agent,
            served_by(t) AS served_by, CASE WHEN t.attempts > 0 THEN t.agent_version END AS agent_version,
            -- Turns from before revision 0006 have only the first three counts.
            CASE WHEN t.usage -> 'cached_tokens' IS NOT NULL THEN t.usage
                ELSE (t.usage::jsonb || '{"cached_tokens": 0, "reasoning_tokens": 0}')::json END AS usage,
            t.cost, t.metadata, t.root_id, t.trigger,
            -- Each feature's own fields of `t`, as `expression AS name,`.
            -- hook: turn_fields
            CASE WHEN t.status = 'queued' AND p_with_reason THEN why_waiting(t, s) END AS waiting_for,
            CASE WHEN t.status = 'queued' THEN iso(t.not_before) END AS not_before,
            iso(t.created_at) AS created_at, iso(t.started_at) AS started_at, iso(t.finished_at) AS finished_at
    ) turn);
END $$;

CALL called_from_python('turn_json');
