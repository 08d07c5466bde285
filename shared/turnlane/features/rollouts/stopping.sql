-- Wilson's 95% interval for a share, as {low, high}. Unlike the textbook one, it holds near 0 and for few turns.
CREATE FUNCTION share_interval(p_hits double precision, p_count double precision) RETURNS double precision[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[
        CASE WHEN p_hits = 0 THEN 0 ELSE (p_hits + 1.9208 - spread) / (p_count + 3.8416) END,
        CASE WHEN p_hits = p_count THEN 1 ELSE (p_hits + 1.9208 + spread) / (p_count + 3.8416) END
    ] FROM (SELECT 1.96 * sqrt(p_hits * (p_count - p_hits) / p_count + 0.9604) AS spread) s WHERE p_count > 0
$$;

-- Stops the rollout if its candidate has had ten turns, and the whole interval of their failure rate is over the
-- limit. p_lately looks only at the last minutes, which days of good turns would otherwise outweigh.
-- p_retrying unfinished turns count as failed.
CREATE FUNCTION stop_if_failing(p_rollout_pk bigint, p_lately boolean, p_retrying bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    r rollouts;
    since timestamptz := CASE WHEN p_lately THEN clock_timestamp() - interval '15 minutes' ELSE '-infinity' END;
    total bigint;
    bad bigint;
BEGIN
    SELECT * INTO r FROM rollouts WHERE pk = p_rollout_pk AND stopped_at IS NULL AND max_failure_rate IS NOT NULL;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    SELECT coalesce(sum(turns), 0) + p_retrying, coalesce(sum(failed), 0) + p_retrying INTO total, bad FROM (
        SELECT turns, failed FROM arm_totals WHERE rollout_pk = r.pk AND at >= since AND is_candidate
        UNION ALL
        SELECT turns, failed FROM arm_log WHERE rollout_pk = r.pk AND at >= since AND is_candidate
    ) counted;
    IF total >= 10 AND (share_interval(bad, total))[1] > r.max_failure_rate THEN
        UPDATE rollouts SET stopped_at = clock_timestamp(), stop_reason = 'max_failure_rate', stop_message = format(
            '%s of %s turns of %s failed%s%s. That is %s%%, and max_failure_rate allows %s%%.',
            bad, total, r.candidate, CASE WHEN p_retrying > 0 THEN ' or kept being retried' END,
            CASE WHEN since > r.created_at THEN ' in 15 minutes' END,
            trim_scale(round(100.0 * bad / total, 1)), trim_scale(100 * r.max_failure_rate::numeric)
        )
        -- A finishing turn holds its session, and must not wait here. The next check comes soon.
        WHERE pk = (SELECT pk FROM rollouts WHERE pk = r.pk AND stopped_at IS NULL FOR NO KEY UPDATE SKIP LOCKED);
    END IF;
END $$;

-- Checks every running rollout's failure rate. A model server that is down fails no turn for minutes, until its
-- attempts are used up. So a turn that has had three failed attempts counts already.
CREATE FUNCTION watch_rollouts() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollouts;
    retrying bigint;
BEGIN
    FOR r IN SELECT * FROM rollouts WHERE stopped_at IS NULL AND max_failure_rate IS NOT NULL LOOP
        SELECT count(*) INTO retrying FROM sessions s, LATERAL (
            SELECT FROM turns WHERE session_pk = s.pk AND seq = s.head_seq AND routed_by = r.pk
                AND routed_to IS NOT NULL AND failures >= 3 OFFSET 0
        ) head
        WHERE s.priority = 0 AND s.tenant = r.tenant AND s.ready_at IS NOT NULL;
        PERFORM stop_if_failing(r.pk, true, retrying), stop_if_failing(r.pk, false, retrying);
    END LOOP;
    PERFORM return_waiting_turns(tenant) FROM (SELECT DISTINCT tenant FROM rollouts) with_rollouts;
END $$;

CALL called_from_python('watch_rollouts');
