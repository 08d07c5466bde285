-- Whether the step is running on a live worker. One whose worker has died will never end.
CREATE FUNCTION may_still_end(step steps) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT step.status = 'running'
        AND EXISTS (SELECT FROM workers WHERE id = step.worker AND alive_until > statement_timestamp())
$$;

-- The status to show. A running step counts as interrupted if it is overdue or its worker is dead.
-- That is not stored, so a late result still replaces it.
CREATE FUNCTION step_status(step steps) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN step.status = 'running' AND (step.unknown_at < statement_timestamp() OR NOT may_still_end(step))
        THEN 'interrupted' ELSE step.status END
$$;

-- Whether the step began and has no result, and nobody has said what became of it.
CREATE FUNCTION is_unsettled(step steps) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT step.status IN ('running', 'interrupted') AND step.resolution IS NULL
$$;

-- The fields of a `SavedStep`.
CREATE FUNCTION step_json(step steps, p_status text, p_recent boolean DEFAULT NULL) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT row_to_json(saved) FROM (
        SELECT step.id, step.key, step.turn_id, step.root_id, step.attempt, step.agent, step.kind, step.name,
            p_status AS status, step.error, step.result, step.changes, step.arguments, step.idempotency_key,
            step.resolution, step.held_for, step.nested, step.hidden_seq IS NOT NULL AS hidden, p_recent AS recent,
            coalesce(step.effects, step.pending_effects) AS effects, iso(step.unknown_at) AS unknown_at,
            iso(step.started_at) AS started_at, iso(step.finished_at) AS finished_at,
            step.changes IS NOT NULL AND step.ended_late IS NOT TRUE AND EXISTS (
                SELECT FROM turns WHERE id = step.turn_id AND finished_at IS NOT NULL
                    AND (coalesce(state, state_delta) IS NOT NULL OR step.late_fence IS NOT NULL)
            ) AS committed
    ) saved);
END $$;

-- The tool calls and `turn.step`s of a turn and its retries, or with p_id only that one.
CREATE FUNCTION saved_steps(p_session_pk bigint, p_root_id text, p_id text DEFAULT NULL) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        -- Whoever waits for a step asks for it alone, and knows whether its worker can be taken for dead.
        SELECT json_agg(step_json(step, CASE WHEN p_id IS NULL THEN status ELSE step_status(step) END))
        FROM steps step
        WHERE session_pk = p_session_pk AND root_id = p_root_id AND key IS NOT NULL AND id = coalesce(p_id, id)
    );
END $$;

-- [[kept, messages], ...] in order, or null if the turn has saved no step.
CREATE FUNCTION progress_of(p_session_pk bigint, p_seq integer) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(json_build_array(kept, messages) ORDER BY number) FROM progress
        WHERE session_pk = p_session_pk AND seq = p_seq
    );
END $$;

-- Adds or ends steps of the turn, and commits the effects of those that end. Returns the turn with their usage, which
-- the caller writes to it. The caller holds the session's lock. An attempt that has been replaced can start nothing
-- but the steps of a call that it is finishing. What it has paid for or finished is kept.
CREATE FUNCTION store_steps(t turns, s sessions, p_worker text, p_steps json, p_replaced boolean) RETURNS turns
LANGUAGE plpgsql AS $$
DECLARE
    stored text[];
    made json[];
    own json;
BEGIN
    WITH written AS (
        INSERT INTO steps AS old
        SELECT new.* FROM json_populate_recordset(
            json_populate_record(
                NULL::steps, json_build_object('session_pk', t.session_pk, 'root_id', t.root_id, 'worker', p_worker)
            ), p_steps
        ) new
        WHERE NOT p_replaced OR new.kind = 'model' OR (new.kind = 'step' AND new.nested)
            OR EXISTS (SELECT FROM steps WHERE session_pk = t.session_pk AND root_id = t.root_id AND id = new.id)
        ON CONFLICT (session_pk, root_id, id) DO UPDATE SET
            status = excluded.status, finished_at = excluded.finished_at, error = excluded.error,
            result = excluded.result, changes = excluded.changes, effects = excluded.effects,
            unknown_at = excluded.unknown_at, held_for = excluded.held_for,
            -- A late result is in no transcript, so it is news for the turn that comes next.
            hidden_seq = CASE WHEN old.hidden_seq IS NOT NULL OR (p_replaced AND excluded.unknown_at IS NOT NULL)
                THEN s.last_seq + 1 END,
            late_fence = CASE WHEN p_replaced AND excluded.changes IS NOT NULL THEN s.fence END
        WHERE old.status = 'running'
        RETURNING id, usage, effects
    )
    SELECT array_agg(id) FILTER (WHERE usage IS NOT NULL), array_agg(effects) FILTER (WHERE effects IS NOT NULL)
    INTO stored, made FROM written;
    FOREACH own IN ARRAY coalesce(made, '{}') LOOP
        t := commit_effects(t, s, own);
    END LOOP;
    IF stored IS NULL THEN
        RETURN t;
    END IF;
    IF t.finished_at IS NOT NULL THEN
        PERFORM on_tokens_spent(t, stored);
    ELSE
        PERFORM on_tokens_saved(t, s, stored);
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

-- Returns whether the fence is still the attempt's. p_messages and p_kept are a row of `progress`, if there is news.
-- p_draft is the same for `drafts`, as [kept, entries].
-- A step that ends late with changes to the state is stored only with p_merging. Without it the answer is null.
CREATE FUNCTION save_steps(
    p_session_pk bigint, p_fence bigint, p_seq integer, p_worker text, p_steps json,
    p_kept integer, p_messages json, p_has_changes boolean, p_draft json, p_merging boolean DEFAULT false
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    t turns;
    counted turns;
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = p_session_pk FOR NO KEY UPDATE;
    SELECT * INTO t FROM turns WHERE session_pk = s.pk AND seq = p_seq;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF s.fence <> p_fence AND p_has_changes THEN
        IF NOT p_merging THEN
            RETURN NULL;
        END IF;
        UPDATE sessions SET late_fence = fence WHERE pk = s.pk;
    END IF;
    counted := store_steps(t, s, p_worker, p_steps, s.fence <> p_fence);
    IF counted.usage::text IS DISTINCT FROM t.usage::text THEN
        UPDATE turns SET usage = counted.usage, cost = counted.cost WHERE session_pk = s.pk AND seq = p_seq;
    END IF;
    IF s.fence = p_fence AND p_messages IS NOT NULL THEN
        INSERT INTO progress (session_pk, seq, kept, messages) VALUES (s.pk, p_seq, p_kept, p_messages);
    END IF;
    IF s.fence = p_fence AND p_draft IS NOT NULL THEN
        PERFORM store_draft(s.pk, (p_draft ->> 0)::integer, p_draft -> 1);
    END IF;
    IF s.fence <> p_fence THEN
        PERFORM note_hidden_calls(s.pk);
    ELSIF s.has_hidden_calls THEN
        PERFORM take_over_calls(t, p_steps);
    END IF;
    RETURN s.fence = p_fence;
END $$;

CALL called_from_python('step_status', 'saved_steps', 'progress_of', 'save_steps');
