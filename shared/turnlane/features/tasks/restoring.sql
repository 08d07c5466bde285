-- Links an imported session to its parent's task, and gives its own tasks their jobs again or cancels them. An export
-- has each child right after its parent, whose job waits a minute for it.
CREATE FUNCTION restore_tasks(p_session_pk bigint, p_keep boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s sessions := (SELECT own FROM sessions own WHERE pk = p_session_pk);
    origin bigint;
BEGIN
    UPDATE tasks SET child_pk = s.pk WHERE session_pk = s.source_pk AND id = s.id RETURNING origin_pk INTO origin;
    UPDATE tasks SET origin_pk = coalesce(origin, s.pk) WHERE session_pk = s.pk;
    UPDATE tasks SET status = 'cancelled', finished_at = clock_timestamp()
    WHERE session_pk = s.pk AND status = 'running' AND NOT p_keep;
    PERFORM put_job(s.pk, 'task', id, clock_timestamp() + interval '1 minute')
    FROM tasks WHERE session_pk = s.pk AND status = 'running';
    IF origin IS NOT NULL THEN
        PERFORM look_at_task(s.source_pk, s.id);
    END IF;
END $$;

CALL called_from_python('restore_tasks');
