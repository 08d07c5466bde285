-- The start of next month in UTC. A turn that its budget holds back is due then, so nothing has to look at it before.
CREATE FUNCTION next_month() RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT (date_trunc('month', statement_timestamp() AT TIME ZONE 'UTC') + interval '1 month') AT TIME ZONE 'UTC'
$$;

CREATE FUNCTION waits_for_budget(s sessions) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT s.ready_at = next_month()
$$;

-- The locked session's first turn has just been put back because of the budget.
-- A person's reply must not wait for it, so the turns before such a reply are skipped, as in a pause.
CREATE FUNCTION wait_for_budget(s sessions) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    answered_at integer := (
        SELECT max(seq) FROM turns t
        WHERE session_pk = s.pk AND seq > s.head_seq AND finished_at IS NULL AND is_by_person(t)
    );
BEGIN
    UPDATE turns SET skipped = 'paused', not_before = NULL, waiting_for = NULL
    WHERE session_pk = s.pk AND seq BETWEEN s.head_seq AND answered_at AND finished_at IS NULL
        AND kind = 'reply' AND skipped IS NULL;
    UPDATE turns SET not_before = next_month()
    WHERE session_pk = s.pk AND seq >= s.head_seq AND finished_at IS NULL AND waiting_for = 'budget';
END $$;

-- Makes the locked session due now. Its next attempt checks the budget again.
CREATE FUNCTION stop_waiting_for_budget(s sessions) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE turns SET not_before = NULL, waiting_for = NULL
    WHERE session_pk = s.pk AND seq >= s.head_seq AND finished_at IS NULL AND waiting_for = 'budget';
    IF FOUND THEN
        PERFORM release_session(s.pk, s.head_seq);
    END IF;
END $$;

-- The tenants that have sessions waiting for a budget which is no longer used up.
CREATE FUNCTION raised_budgets() RETURNS TABLE (priority smallint, tenant text) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT busy.priority, busy.tenant FROM busy_tenants() busy
    WHERE CASE WHEN EXISTS (
        SELECT FROM sessions s
        WHERE s.priority = busy.priority AND s.tenant = busy.tenant AND s.ready_at = next_month() OFFSET 0
    ) THEN NOT is_over_budget(busy.tenant) END;
END $$;

-- Lets at most p_limit sessions of each such tenant go on. Returns how many in all.
CREATE FUNCTION resume_within_budget(p_limit integer) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    raised record;
    s sessions;
    resumed integer := 0;
BEGIN
    FOR raised IN SELECT * FROM raised_budgets() LOOP
        FOR s IN
            SELECT * FROM sessions
            WHERE priority = raised.priority AND tenant = raised.tenant AND ready_at = next_month()
            LIMIT p_limit FOR NO KEY UPDATE SKIP LOCKED
        LOOP
            PERFORM stop_waiting_for_budget(s);
            resumed := resumed + 1;
        END LOOP;
    END LOOP;
    RETURN resumed;
END $$;

CALL called_from_python('resume_within_budget');
