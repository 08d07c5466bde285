-- Marks the worker alive and renews all its leases. A worker without Redis would look killed after one late
-- heartbeat, so it gets no `heard_at` and is never late.
CREATE FUNCTION heartbeat(
    p_worker text, p_host text, p_pid integer, p_agents text[], p_slots integer, p_lease double precision,
    p_versions text[], p_has_redis boolean
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    until timestamptz := clock_timestamp() + make_interval(secs => p_lease);
    heard timestamptz := CASE WHEN p_has_redis THEN clock_timestamp() END;
BEGIN
    INSERT INTO workers (id, host, pid, agents, slots, alive_until, versions, heard_at)
    VALUES (p_worker, p_host, p_pid, p_agents, p_slots, until, p_versions, heard)
    ON CONFLICT (id) DO UPDATE SET alive_until = until, heard_at = heard;
    -- Leases that were taken or renewed a moment ago are skipped, which spares most turns a write.
    PERFORM move_leases(p_worker, until, until - make_interval(secs => p_lease * 0.15));
END $$;

CREATE FUNCTION served_version(p_worker text, p_agent text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT versions[array_position(agents, p_agent COLLATE "default")] FROM workers WHERE id = p_worker COLLATE "C");
END $$;

CREATE FUNCTION move_leases(p_worker text, p_until timestamptz, p_if_before timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- A plain UPDATE would wait behind any one held row, and deadlock with another worker's.
    -- The addition keeps the planner from reading the whole backlog through the index on `ready_at`.
    UPDATE sessions SET ready_at = p_until
    WHERE pk = ANY (ARRAY(
        SELECT pk FROM sessions WHERE worker = p_worker AND ready_at + interval '0' < p_if_before
        FOR NO KEY UPDATE SKIP LOCKED
    ));
END $$;

-- Frees the sessions of a worker that is gone for certain, so that nobody need wait for its leases to run out.
CREATE FUNCTION retire_worker(p_worker text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM workers WHERE id = p_worker;
    -- In the past, so that the sessions are overdue at once.
    PERFORM move_leases(p_worker, clock_timestamp() - interval '1 second', 'infinity');
END $$;

-- Whether the worker has missed a heartbeat, and still has its leases.
CREATE FUNCTION is_late(w workers) RETURNS boolean LANGUAGE sql AS $$
    SELECT w.heard_at < clock_timestamp() - interval '1.2 seconds' AND w.alive_until > clock_timestamp()
$$;

CREATE FUNCTION late_workers() RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT id FROM workers WHERE is_late(workers))
$$;

CREATE FUNCTION retire_if_late(p_worker text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM workers WHERE id = p_worker AND is_late(workers) FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM retire_worker(p_worker);
    RETURN true;
END $$;

-- The workers that share the shards.
CREATE FUNCTION shard_workers() RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM workers WHERE alive_until > clock_timestamp() AND NOT draining ORDER BY id);
END $$;

-- All that a worker's sweep needs, in one round trip.
CREATE FUNCTION worker_overview(p_worker text, p_agents text[], p_grace double precision) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN json_build_object(
        'workers', shard_workers(),
        'leases', ARRAY(SELECT json_build_array(pk, fence) FROM sessions WHERE worker = p_worker),
        'overdue', any_overdue(p_agents, p_grace),
        'any_late', EXISTS (SELECT FROM workers WHERE is_late(workers)),
        'due', work_that_is_due()
    );
END $$;

-- Books the agent's next model request, p_gap seconds after the one before it. If that is more than
-- p_patience away nothing is booked, and the wait returned spreads the turned-away turns over time.
-- A new turn waits behind the requeued ones, or a steady load would starve them.
CREATE FUNCTION book_request(
    p_agent text, p_gap double precision, p_patience double precision, p_newcomer boolean
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    rate rate_limits;
    moment timestamptz;
    due timestamptz;
    gap interval := make_interval(secs => p_gap);
BEGIN
    INSERT INTO rate_limits VALUES (p_agent, '-infinity', '-infinity') ON CONFLICT DO NOTHING;
    SELECT * INTO rate FROM rate_limits WHERE agent = p_agent FOR UPDATE;
    moment := clock_timestamp();
    due := greatest(rate.next_request_at, moment);
    IF extract(epoch FROM due - moment) <= p_patience AND NOT (p_newcomer AND rate.waiting_until > moment) THEN
        UPDATE rate_limits SET next_request_at = due + gap WHERE agent = p_agent;
        RETURN json_build_object('booked', true, 'wait', extract(epoch FROM due - moment));
    END IF;
    due := greatest(due, rate.waiting_until + gap);
    UPDATE rate_limits SET waiting_until = due WHERE agent = p_agent;
    RETURN json_build_object('booked', false, 'wait', extract(epoch FROM due - moment));
END $$;

CALL called_from_python(
    'heartbeat', 'retire_worker', 'late_workers', 'retire_if_late', 'worker_overview', 'book_request'
);
