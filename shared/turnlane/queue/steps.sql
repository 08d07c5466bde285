-- A step whose worker has died will never end.
CREATE FUNCTION step_status(step steps) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN step.status = 'running' AND NOT EXISTS (
        SELECT FROM workers WHERE id = step.worker AND alive_until > statement_timestamp()
    ) THEN 'interrupted' ELSE step.status END
$$;

-- The tool calls and `turn.step`s of a turn and its retries, or with p_id only that one.
CREATE FUNCTION saved_steps(p_session_pk bigint, p_root_id text, p_id text DEFAULT NULL) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT json_agg(saved) FROM (
        SELECT id, key, turn_id, attempt, agent, kind, name, usage, cost, error, result, changes, effects,
            iso(started_at) AS started_at, iso(finished_at) AS finished_at,
            changes IS NOT NULL AND ended_late IS NOT TRUE
                AND EXISTS (SELECT FROM turns WHERE id = step.turn_id AND coalesce(state, state_delta) IS NOT NULL) AS committed,
            -- Whoever waits for a step asks for it alone, and knows whether its worker can be taken for dead.
            CASE WHEN p_id IS NULL THEN status ELSE step_status(step) END AS status
        FROM steps step
        WHERE session_pk = p_session_pk AND root_id = p_root_id AND key IS NOT NULL AND id = coalesce(p_id, id)
    ) saved);
END $$;

-- Adds or ends steps of the turn, and returns the turn with their usage. The caller holds the session's lock,
-- and writes that to the turn. An attempt that has been replaced can start nothing, but what it has paid for
-- or finished is kept.
CREATE FUNCTION store_steps(t turns, p_worker text, p_steps json, p_replaced boolean) RETURNS turns
LANGUAGE plpgsql AS $$
DECLARE
    stored text[];
BEGIN
    WITH written AS (
        INSERT INTO steps AS old
        SELECT new.* FROM json_populate_recordset(
            json_populate_record(
                NULL::steps, json_build_object('session_pk', t.session_pk, 'root_id', t.root_id, 'worker', p_worker)
            ), p_steps
        ) new
        WHERE NOT p_replaced OR new.kind = 'model'
            OR EXISTS (SELECT FROM steps WHERE session_pk = t.session_pk AND root_id = t.root_id AND id = new.id)
        ON CONFLICT (session_pk, root_id, id) DO UPDATE SET
            status = excluded.status, finished_at = excluded.finished_at, error = excluded.error,
            result = excluded.result, changes = excluded.changes, effects = excluded.effects,
            ended_late = t.finished_at IS NOT NULL
        WHERE old.status = 'running'
        RETURNING id, usage
    )
    SELECT array_agg(id) INTO stored FROM written WHERE usage IS NOT NULL;
    IF stored IS NULL THEN
        RETURN t;
    END IF;
    IF t.finished_at IS NOT NULL THEN
        PERFORM on_tokens_spent(t, stored);
    END IF;
    SELECT sum(cost), json_build_object(
        'input_tokens', sum((usage ->> 'input_tokens')::bigint),
        'output_tokens', sum((usage ->> 'output_tokens')::bigint),
        'total_tokens', sum((usage ->> 'total_tokens')::bigint),
        'cached_tokens', sum((usage ->> 'cached_tokens')::bigint),
        'reasoning_tokens', sum((usage ->> 'reasoning_tokens')::bigint)
    ) INTO t.cost, t.usage
    FROM steps WHERE session_pk = t.session_pk AND root_id = t.root_id AND turn_id = t.id;
    RETURN t;
END $$;

-- Returns whether the fence is still the attempt's. p_progress comes with every tool call and `turn.step`.
CREATE FUNCTION save_steps(
    p_session_pk bigint, p_fence bigint, p_seq integer, p_worker text, p_steps json, p_progress json DEFAULT NULL
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    t turns;
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = p_session_pk FOR NO KEY UPDATE;
    SELECT * INTO t FROM turns WHERE session_pk = s.pk AND seq = p_seq;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    t := store_steps(t, p_worker, p_steps, s.fence <> p_fence);
    IF s.fence = p_fence AND p_progress IS NOT NULL THEN
        t.progress := p_progress;
        IF s.has_replaced THEN
            PERFORM take_over_calls(t, p_steps);
        END IF;
    END IF;
    UPDATE turns SET progress = t.progress, usage = t.usage, cost = t.cost
    WHERE session_pk = s.pk AND seq = p_seq;
    RETURN s.fence = p_fence;
END $$;

CALL called_from_python('step_status', 'saved_steps', 'save_steps');
