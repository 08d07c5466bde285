-- The tool calls of replaced turns that no turn of the history has taken over. One that is taken over is saved
-- again with the same id. A call is `recent` until a turn after it has completed.
-- A call is attributed to its turn's last retry, which reused the result without saving it again.
CREATE FUNCTION replaced_calls(p_session_pk bigint) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    completed_seq integer := (
        SELECT seq FROM turns WHERE session_pk = p_session_pk AND status = 'completed' AND replaced_by IS NULL
        ORDER BY seq DESC LIMIT 1
    );
BEGIN
    RETURN (
        SELECT json_agg(json_build_object(
            'id', id, 'root_id', root_id, 'key', key, 'status', status, 'result', result, 'changes', changes,
            'recent', seq > coalesce(completed_seq, 0)
        ) ORDER BY seq DESC, started_at)
        FROM (
            SELECT DISTINCT ON (step.id) step.*, t.seq, t.replaced_by
            FROM steps step JOIN turns t ON t.session_pk = p_session_pk AND t.root_id = step.root_id
            WHERE step.session_pk = p_session_pk AND step.kind = 'tool'
            ORDER BY step.id, t.seq DESC
        ) latest
        WHERE replaced_by IS NOT NULL
    );
END $$;
