-- Whoever adds, moves or drops a job holds its session's lock. Claims and renewals lock only the job.

-- Makes the session's job of this kind and key due at p_due_at. One that a worker holds loses its lease.
CREATE FUNCTION put_job(p_session_pk bigint, p_kind text, p_key text, p_due_at timestamptz, p_target bigint DEFAULT 0)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO jobs AS old (session_pk, kind, key, tenant, target, due_at)
    SELECT pk, p_kind, p_key, tenant, p_target, p_due_at FROM sessions WHERE pk = p_session_pk
    ON CONFLICT ON CONSTRAINT one_job_per_key DO UPDATE
    SET due_at = excluded.due_at, target = excluded.target, fence = old.fence + 1, leased = false;
END $$;

CREATE FUNCTION drop_job(p_session_pk bigint, p_kind text, p_key text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM jobs WHERE session_pk = p_session_pk AND kind = p_kind AND key = p_key;
END $$;

-- The earliest job of each target. Stepping from one to the next through the index never reads a dead one's backlog.
CREATE FUNCTION first_jobs(p_kind text) RETURNS TABLE (target bigint, due_at timestamptz, tenant text)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE heads AS (
        (SELECT target, due_at, tenant FROM jobs WHERE kind = p_kind ORDER BY target, due_at LIMIT 1)
        UNION ALL
        SELECT following.* FROM heads, LATERAL (
            SELECT target, due_at, tenant FROM jobs WHERE kind = p_kind AND target > heads.target
            ORDER BY target, due_at LIMIT 1
        ) following
    )
    SELECT * FROM heads
$$;

CREATE FUNCTION has_due_job(p_kind text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM first_jobs(p_kind) WHERE due_at <= statement_timestamp());
END $$;

-- Leases up to p_limit due jobs, the least busy targets first. p_busy maps a target to the jobs that the caller
-- holds for it, and none is taken past p_each, nor any for p_full_tenants.
CREATE FUNCTION claim_jobs(
    p_kind text, p_limit integer, p_each integer, p_busy jsonb, p_full_tenants text[], p_lease double precision
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    wanted bigint[];
    claims json;
BEGIN
    SELECT ARRAY(
        SELECT due.pk
        FROM first_jobs(p_kind) heads, coalesce((p_busy ->> heads.target::text)::integer, 0) AS busy, LATERAL (
            SELECT pk, due_at FROM jobs WHERE kind = p_kind AND target = heads.target AND due_at <= moment
            ORDER BY due_at LIMIT greatest(least(p_each - busy, p_limit), 0)
        ) due
        WHERE heads.due_at <= moment AND heads.tenant <> ALL (p_full_tenants)
        ORDER BY busy + row_number() OVER (PARTITION BY heads.target ORDER BY due.due_at), due.due_at
        LIMIT p_limit
    ) INTO wanted;
    IF wanted = '{}' THEN
        RETURN '[]';
    END IF;

    WITH locked AS MATERIALIZED (
        SELECT pk, due_at FROM jobs WHERE pk = ANY (wanted) FOR NO KEY UPDATE SKIP LOCKED
    ), claimed AS (
        UPDATE jobs SET fence = fence + 1, leased = true, due_at = clock_timestamp() + make_interval(secs => p_lease)
        -- Another worker may have taken some since they were picked.
        WHERE pk = ANY (ARRAY(SELECT pk FROM locked WHERE due_at <= moment))
        RETURNING pk, fence, session_pk, key, tenant, target, job_details(jobs) AS details
    )
    SELECT coalesce(json_agg(claimed ORDER BY array_position(wanted, pk)), '[]') INTO claims FROM claimed;
    RETURN claims;
END $$;

-- p_leases is [{pk, fence}, ...]. Returns the pks of those that were renewed.
CREATE FUNCTION renew_jobs(p_leases json, p_lease double precision) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    renewed bigint[] := ARRAY(
        SELECT held.pk FROM json_to_recordset(p_leases) AS lease (pk bigint, fence integer), LATERAL (
            SELECT pk FROM jobs WHERE pk = lease.pk AND fence = lease.fence FOR NO KEY UPDATE SKIP LOCKED
        ) held
    );
BEGIN
    UPDATE jobs SET due_at = clock_timestamp() + make_interval(secs => p_lease) WHERE pk = ANY (renewed);
    RETURN renewed;
END $$;

-- Every write by a job starts here. It locks the session and deletes the job, which `put_job` can bring back.
-- Returns false if the fence has moved: a frozen worker may wake after its successor has done the job.
-- Without p_wait it also returns false if the session is locked, and the job comes due again in a moment.
CREATE FUNCTION take_job(p_pk bigint, p_fence integer, p_wait boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    its_session bigint := (SELECT session_pk FROM jobs WHERE pk = p_pk);
BEGIN
    IF p_wait THEN
        PERFORM FROM sessions WHERE pk = its_session FOR NO KEY UPDATE;
    ELSE
        PERFORM FROM sessions WHERE pk = its_session FOR NO KEY UPDATE SKIP LOCKED;
    END IF;
    IF NOT FOUND THEN
        UPDATE jobs SET fence = fence + 1, leased = false, due_at = clock_timestamp() + interval '0.1 seconds'
        WHERE pk = (SELECT pk FROM jobs WHERE pk = p_pk AND fence = p_fence FOR NO KEY UPDATE SKIP LOCKED);
        RETURN false;
    END IF;
    DELETE FROM jobs WHERE pk = p_pk AND fence = p_fence;
    RETURN FOUND;
END $$;

-- When a job, first due at p_due_at, should try again to submit a turn that was refused. If this worker only lacks
-- the agent and a live one has it, that is soon. The chance keeps this worker from always being the first to look.
CREATE FUNCTION try_again_at(p_due_at timestamptz, p_lacked_agent text) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN clock_timestamp() + CASE WHEN p_due_at > clock_timestamp() - interval '1 minute' AND EXISTS (
        SELECT FROM workers WHERE alive_until > clock_timestamp() AND p_lacked_agent = ANY (agents)
    ) THEN interval '0.5 seconds' ELSE interval '10 seconds' END * (0.1 + 0.9 * random());
END $$;

CALL called_from_python('put_job', 'drop_job', 'claim_jobs', 'renew_jobs', 'take_job', 'try_again_at');
