-- Leases up to p_limit due deliveries, the least busy receivers first. p_busy maps a receiver to the
-- requests that the caller has in flight to it, and none is taken past p_each, nor any for p_full_tenants.
CREATE FUNCTION claim_deliveries(
    p_limit integer, p_each integer, p_busy jsonb, p_full_tenants text[], p_lease double precision
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    wanted bigint[];
    claims json;
BEGIN
    -- Stepping from receiver to receiver through the index never reads a dead one's backlog.
    WITH RECURSIVE heads AS (
        (SELECT receiver, due_at, tenant FROM deliveries WHERE due_at IS NOT NULL ORDER BY receiver, due_at LIMIT 1)
        UNION ALL
        SELECT following.* FROM heads, LATERAL (
            SELECT receiver, due_at, tenant FROM deliveries WHERE due_at IS NOT NULL AND receiver > heads.receiver
            ORDER BY receiver, due_at LIMIT 1
        ) following
    )
    SELECT ARRAY(
        SELECT due.pk
        FROM heads, coalesce((p_busy ->> heads.receiver::text)::integer, 0) AS busy, LATERAL (
            SELECT pk, due_at FROM deliveries WHERE receiver = heads.receiver AND due_at <= moment
            ORDER BY due_at LIMIT greatest(least(p_each - busy, p_limit), 0)
        ) due
        WHERE heads.due_at <= moment AND heads.tenant <> ALL (p_full_tenants)
        ORDER BY busy + row_number() OVER (PARTITION BY heads.receiver ORDER BY due.due_at), due.due_at
        LIMIT p_limit
    ) INTO wanted;
    IF wanted = '{}' THEN
        RETURN '[]';
    END IF;

    WITH locked AS MATERIALIZED (
        SELECT pk, due_at FROM deliveries WHERE pk = ANY (wanted) FOR NO KEY UPDATE SKIP LOCKED
    ), claimed AS (
        UPDATE deliveries SET
            fence = fence + 1, sending = true, due_at = clock_timestamp() + make_interval(secs => p_lease)
        -- Another worker may have taken some since they were picked.
        WHERE pk = ANY (ARRAY(SELECT pk FROM locked WHERE due_at <= moment))
        RETURNING pk, fence, id, session_pk, tenant, receiver, url, body, failures,
            extract(epoch FROM moment - coalesce(resent_at, created_at)) AS age,
            (SELECT trace FROM turns WHERE turns.id = turn_id)
    )
    SELECT coalesce(json_agg(claimed), '[]') INTO claims FROM claimed;
    RETURN claims;
END $$;

-- p_leases is [{pk, fence}, ...]. Returns the pks of those that were renewed.
CREATE FUNCTION renew_deliveries(p_leases json, p_lease double precision) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    renewed bigint[] := ARRAY(
        SELECT held.pk FROM json_to_recordset(p_leases) AS lease (pk bigint, fence integer), LATERAL (
            SELECT pk FROM deliveries WHERE pk = lease.pk AND fence = lease.fence FOR NO KEY UPDATE SKIP LOCKED
        ) held
    );
BEGIN
    UPDATE deliveries SET due_at = clock_timestamp() + make_interval(secs => p_lease) WHERE pk = ANY (renewed);
    RETURN renewed;
END $$;

-- Records an attempt. A delivery that stays pending keeps its place at the head of its lane.
-- Returns false if the fence has moved: a frozen sender may wake after its successor has moved on.
CREATE FUNCTION finish_delivery(
    p_session_pk bigint, p_pk bigint, p_fence integer, p_status text, p_retry_in double precision,
    p_attempt jsonb
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    ended_lane bigint;
BEGIN
    -- Without the lock, a turn ending at this moment would see its lane busy, and nobody would schedule it.
    PERFORM FROM sessions WHERE pk = p_session_pk FOR NO KEY UPDATE;
    UPDATE deliveries SET
        fence = fence + 1,
        sending = false,
        status = p_status,
        failures = failures + (p_status <> 'delivered')::integer,
        attempts = CASE WHEN jsonb_array_length(attempts) < 50 THEN attempts ELSE attempts - 0 END || p_attempt,
        due_at = CASE WHEN p_status = 'pending' THEN clock_timestamp() + make_interval(secs => p_retry_in) END,
        finished_at = CASE WHEN p_status <> 'pending' THEN clock_timestamp() END
    WHERE pk = p_pk AND fence = p_fence
    RETURNING lane INTO ended_lane;
    IF ended_lane IS NOT NULL AND p_status <> 'pending' THEN
        PERFORM schedule_lane(p_session_pk, ended_lane);
    END IF;
    RETURN ended_lane IS NOT NULL;
END $$;

CALL called_from_python('claim_deliveries', 'renew_deliveries', 'finish_delivery');
