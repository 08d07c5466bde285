-- When a task's job next looks at its child. The end of a child's turn also makes the job due. Since it comes due by
-- itself too, ever more rarely, nothing has to tell it of a rare end, such as the child's erasure.
CREATE FUNCTION next_look(p_began timestamptz) RETURNS timestamptz LANGUAGE sql AS $$
    SELECT clock_timestamp() + least(interval '5 seconds' + (clock_timestamp() - p_began) / 10, interval '1 minute')
$$;

-- Makes a task's job due now. A job that is locked is being done at this moment, and waiting for it could deadlock.
CREATE FUNCTION look_at_task(p_session_pk bigint, p_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET due_at = clock_timestamp(), fence = fence + 1, leased = false WHERE pk = (
        SELECT pk FROM jobs WHERE session_pk = p_session_pk AND kind = 'task' AND key = p_id
        FOR NO KEY UPDATE SKIP LOCKED
    );
END $$;

CREATE FUNCTION look_at_tasks_of(p_session_pk bigint) RETURNS void LANGUAGE sql AS $$
    SELECT look_at_task(session_pk, id) FROM tasks WHERE session_pk = p_session_pk AND status = 'running'
$$;

-- Why the child is to have another turn, if it has none now. Null if nothing will give it one.
CREATE FUNCTION task_waits_for(s sessions) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN s.ready_at IS NOT NULL THEN NULL
        WHEN s.paused AND NOT EXISTS (SELECT FROM turns t WHERE session_pk = s.pk AND is_by_person(t)) THEN 'person'
        -- The features' own reasons, as `WHEN condition THEN 'reason'`.
        -- hook: task_waits
        WHEN EXISTS (SELECT FROM tasks WHERE session_pk = s.pk AND status = 'running') THEN 'task'
    END;
END $$;

-- The locked child's task has ended, so a feature withdraws whatever still waits in it.
CREATE FUNCTION on_task_ended(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- hook: task_ended
    PERFORM look_at_tasks_of(p_session_pk);
END $$;

-- Whether somebody has cancelled the turn on purpose. A new message or an edit also cancels a turn, but the
-- conversation then goes on, and so do its tasks.
CREATE FUNCTION was_stopped(t turns) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT t.status = 'cancelled' AND t.replaced_by IS NULL AND NOT EXISTS (
        SELECT FROM turns WHERE session_pk = t.session_pk AND seq > t.seq AND on_busy = 'interrupt'
            AND created_at < t.finished_at
    )
$$;

-- How a task has ended, as {"status", "output_text", "error", "is_heard"}. The status is null while it goes on.
-- `is_heard` is false if the parent is itself a task that has ended. This reads one snapshot, and whatever ends a wait
-- queues a turn in the same transaction.
CREATE FUNCTION task_outcome(p_id text) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'status', CASE
            WHEN child.pk IS NULL OR parents.status <> 'running' OR was_stopped(delegating) THEN 'cancelled'
            WHEN child.ready_at IS NOT NULL THEN NULL
            WHEN was_stopped(last) THEN 'cancelled'
            WHEN task_waits_for(child) IS NULL THEN last.status
        END,
        'output_text', (
            SELECT output_text FROM turns WHERE session_pk = child.pk AND output_text IS NOT NULL
            ORDER BY seq DESC LIMIT 1
        ),
        'error', last.error,
        'is_heard', coalesce(parents.status = 'running', true)
    )
    FROM tasks task
    JOIN turns delegating ON delegating.id = task.turn_id
    LEFT JOIN tasks parents ON parents.child_pk = task.session_pk
    LEFT JOIN sessions child ON child.pk = task.child_pk
    LEFT JOIN turns last ON last.session_pk = child.pk AND last.seq = child.last_seq
    WHERE task.id = p_id
$$;

-- An edit has taken results out of the history. What the tasks did stands, so the agent must be told again.
CREATE FUNCTION look_at_replaced_results(p_session_pk bigint, p_by text) RETURNS void LANGUAGE sql AS $$
    SELECT put_job(p_session_pk, 'task', task.id, clock_timestamp())
    FROM turns t JOIN tasks task ON task.id = t.options -> 'task' ->> 'id'
    WHERE t.session_pk = p_session_pk AND t.replaced_by = p_by AND t.trigger = 'task'
$$;

CALL called_from_python('next_look', 'task_waits_for', 'on_task_ended', 'task_outcome');
