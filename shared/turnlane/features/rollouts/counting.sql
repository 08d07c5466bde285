-- Counts an ended turn in its arm. A turn that a fallback had to answer is a failure of its arm. Of merged turns, only
-- the last counts.
CREATE FUNCTION count_in_arm(t turns) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    failed boolean := t.status = 'failed' OR t.fallback_agent IS NOT NULL;
    seconds numeric := extract(epoch FROM t.finished_at - t.started_at);
    cost numeric := coalesce(t.cost, 0);
BEGIN
    IF t.status = 'cancelled' OR t.merged_into IS NOT NULL OR served_by(t) IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO arm_log (
        rollout_pk, at, is_candidate, turns, failed, seconds, seconds_squared, priced, cost, cost_squared
    ) VALUES (
        t.routed_by, t.finished_at, t.routed_to IS NOT NULL, 1, failed::integer, seconds, seconds * seconds,
        (t.cost IS NOT NULL)::integer, cost, cost * cost
    );
    IF failed AND t.routed_to IS NOT NULL THEN
        PERFORM stop_if_failing(t.routed_by, true, 0);
    END IF;
END $$;

CREATE FUNCTION count_rating_in_arm(t turns, p_rating text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was text := coalesce(t.feedback ->> 'rating', '');
    rating text := coalesce(p_rating, '');
BEGIN
    IF t.routed_by IS NOT NULL AND served_by(t) IS NOT NULL AND rating <> was THEN
        INSERT INTO arm_log (rollout_pk, at, is_candidate, up, down) VALUES (
            t.routed_by, t.finished_at, t.routed_to IS NOT NULL,
            (rating = 'up')::integer - (was = 'up')::integer, (rating = 'down')::integer - (was = 'down')::integer
        );
    END IF;
END $$;

CREATE FUNCTION roll_up_arms() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Two roll-ups at once could update the same totals in different orders and deadlock.
    PERFORM pg_advisory_xact_lock(hashtext('turnlane.roll_up'), 2);
    WITH taken AS (DELETE FROM arm_log RETURNING *)
    INSERT INTO arm_totals AS old
    SELECT rollout_pk, date_trunc('minute', at, 'UTC'), is_candidate, sum(turns), sum(failed), sum(seconds),
        sum(seconds_squared), sum(priced), sum(cost), sum(cost_squared), sum(up), sum(down)
    -- A turn may end after its rollout was replaced.
    FROM taken WHERE rollout_pk = ANY (ARRAY(
        SELECT pk FROM rollouts WHERE pk IN (SELECT rollout_pk FROM taken) FOR KEY SHARE
    ))
    GROUP BY 1, 2, 3
    ON CONFLICT (rollout_pk, at, is_candidate) DO UPDATE SET
        turns = old.turns + excluded.turns,
        failed = old.failed + excluded.failed,
        seconds = old.seconds + excluded.seconds,
        seconds_squared = old.seconds_squared + excluded.seconds_squared,
        priced = old.priced + excluded.priced,
        cost = old.cost + excluded.cost,
        cost_squared = old.cost_squared + excluded.cost_squared,
        up = old.up + excluded.up,
        down = old.down + excluded.down;
END $$;

CALL called_from_python('roll_up_arms');
