-- A parent is always locked before its child, so nothing that holds a child's lock waits for its parent's.

CREATE FUNCTION is_child(s sessions) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT s.source_pk IS NOT NULL AND NOT s.hidden
$$;

-- Makes the child session and its first turn. A replay starts nothing, and a call that is run again has the same id.
CREATE FUNCTION start_task(t turns, s sessions, p_id text, p_change json) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    wanted json := p_change -> 0;
    child sessions;
    own tasks;
    submitted json;
BEGIN
    IF t.options ->> 'is_replay' = 'true' OR EXISTS (SELECT FROM tasks WHERE id = p_id) THEN
        RETURN t;
    END IF;
    SELECT * INTO own FROM tasks WHERE child_pk = s.pk;
    INSERT INTO sessions (tenant, scope, id, hash, agent, source_pk, metadata, past_agents)
    VALUES (
        s.tenant, s.scope, p_id, (wanted ->> 'hash')::integer, wanted ->> 'agent', s.pk, s.metadata,
        ARRAY(SELECT json_array_elements_text(wanted -> 'rules_of'))
    ) RETURNING * INTO child;
    INSERT INTO tasks (session_pk, id, child_pk, origin_pk, depth, turn_id, agent)
    VALUES (s.pk, p_id, child.pk, coalesce(own.origin_pk, s.pk), coalesce(own.depth, 0) + 1, t.id, child.agent);
    submitted := submit_turn(
        child.tenant, child.scope, child.id, child.hash,
        json_build_object(
            'id', wanted ->> 'turn_id', 'kind', 'reply', 'trigger', 'message', 'owed', true, 'metadata', t.metadata
        ),
        wanted -> 'input', jsonb_build_object(child.agent, '{}'::jsonb), child.agent, 1, p_with_reason => false
    );
    ASSERT submitted ->> 'outcome' = 'created', 'An owed turn is never refused.';
    -- A call can end after its turn has been cancelled.
    PERFORM put_job(s.pk, 'task', p_id, CASE WHEN t.finished_at IS NULL THEN next_look(now()) ELSE now() END);
    RETURN t;
END $$;

-- The tasks that count towards a session's limits, as {id: whether it is running}. They are those that are running, and
-- those that have begun since the last message.
CREATE FUNCTION counted_tasks(p_session_pk bigint) RETURNS json LANGUAGE sql AS $$
    SELECT coalesce(json_object_agg(id, status = 'running'), '{}') FROM tasks
    WHERE session_pk = p_session_pk AND (status = 'running' OR created_at > (
        SELECT coalesce(max(created_at), '-infinity') FROM turns WHERE session_pk = p_session_pk AND trigger = 'message'
    ))
$$;

-- What a child's claim has. The customer's secrets stay sealed in their own session.
CREATE FUNCTION delegation_of(p_child_pk bigint) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_build_object('depth', depth, 'origin_id', origin.id, 'secrets', secrets_of(origin.pk))
        FROM tasks JOIN sessions origin ON origin.pk = origin_pk WHERE child_pk = p_child_pk
    );
END $$;

-- Nobody would hear of what a child did after its result, so its later turns are only stored.
CREATE FUNCTION skip_if_task_ended(t turns) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    IF t.kind = 'reply' AND EXISTS (SELECT FROM tasks WHERE child_pk = t.session_pk AND status <> 'running') THEN
        UPDATE turns SET skipped = 'task_ended', owed = false WHERE id = t.id RETURNING * INTO t;
    END IF;
    RETURN t;
END $$;

-- Erases the child sessions that have a redacted turn's text, because the turn delegated to them or got their result. A
-- retry, or the last of merged turns, may have delegated with this turn's text. A result that was told more than once
-- is removed from each of those turns.
CREATE FUNCTION redact_tasks(p_session_pk bigint, p_turn_id text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    t turns;
BEGIN
    SELECT * INTO t FROM turns WHERE id = p_turn_id;
    DELETE FROM sessions WHERE pk IN (
        SELECT child_pk FROM tasks task JOIN turns delegating ON delegating.id = task.turn_id
        WHERE task.session_pk = p_session_pk AND (
            task.id = t.options -> 'task' ->> 'id'
            OR delegating.root_id IN (SELECT root_id FROM turns WHERE id IN (t.id, t.merged_into))
        )
    );
    IF t.trigger = 'task' THEN
        UPDATE turns SET
            options = (options::jsonb - 'task')::json,
            input = CASE WHEN replaced_by IS NULL OR json_array_length(input) = 0 THEN input
                ELSE '[{"role": "user", "content": "", "deleted": true}]' END
        WHERE session_pk = p_session_pk AND trigger = 'task' AND finished_at IS NOT NULL
            AND options -> 'task' ->> 'id' = t.options -> 'task' ->> 'id';
    END IF;
    PERFORM look_at_tasks_of(p_session_pk);
END $$;

CREATE FUNCTION forget_tasks(p_session_pk bigint, p_turn_ids text[]) RETURNS void LANGUAGE sql AS $$
    WITH old AS (DELETE FROM tasks WHERE session_pk = p_session_pk AND turn_id = ANY (p_turn_ids) RETURNING child_pk)
    DELETE FROM sessions WHERE pk IN (SELECT child_pk FROM old)
$$;

CALL called_from_python('counted_tasks');
