-- The running rollout of the agent, if there is one, and its candidate if the session is in that arm.
-- A session hashes to a fixed number from 0 to 100, so raising the percentage only adds sessions.
CREATE FUNCTION arm_of(s sessions, p_agent text, OUT rollout_pk bigint, OUT candidate text)
LANGUAGE plpgsql AS $$
DECLARE
    r rollouts;
BEGIN
    SELECT * INTO r FROM rollouts WHERE tenant = s.tenant AND agent = p_agent AND stopped_at IS NULL;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    rollout_pk := r.pk;
    -- A branch stays in its origin's arm.
    s.id := coalesce((SELECT id FROM sessions WHERE pk = s.source_pk), s.id);
    IF ('x' || left(md5(json_build_array(s.tenant, s.scope, s.id, r.agent, r.candidate)::text), 8))::bit(32)::bigint
        < r.percent / 100 * 4294967296
    THEN
        candidate := r.candidate;
    END IF;
END $$;

-- Notes on a new turn which arm its session is in. An owed turn goes to the agent that owes it, whichever arm the
-- session is in by now.
CREATE FUNCTION put_in_arm(t turns, s sessions) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    arm record := arm_of(s, CASE WHEN t.owed IS NOT TRUE THEN t.agent END);
BEGIN
    t.routed_by := arm.rollout_pk;
    t.routed_to := arm.candidate;
    RETURN t;
END $$;

-- Gives the locked session's turns back to their own agent, if the session has left the candidate's arm.
-- Their attempts start afresh. Nobody may be running them. Returns whether any turn was changed.
CREATE FUNCTION return_turns(s sessions) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE turns SET
        routed_by = NULL, routed_to = NULL, fallback_agent = NULL, failures = 0,
        not_before = CASE WHEN waiting_for = 'merge' THEN not_before END,
        waiting_for = CASE WHEN waiting_for = 'merge' THEN waiting_for END
    WHERE session_pk = s.pk AND seq >= s.head_seq AND finished_at IS NULL AND routed_to IS NOT NULL
        AND routed_to IS DISTINCT FROM (arm_of(s, agent)).candidate;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE sessions SET ready_agent = needed_agent(first_unfinished(s.pk, s.head_seq)) WHERE pk = s.pk;
    RETURN true;
END $$;

-- Runs `return_turns` for the tenant's sessions that no worker would claim soon, because they wait for a retry or for a
-- worker that has the candidate. For any other session, its next claim does that.
CREATE FUNCTION return_waiting_turns(p_tenant text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
BEGIN
    FOR s IN
        SELECT own.* FROM sessions own, LATERAL (
            SELECT agent, routed_to FROM turns WHERE session_pk = own.pk AND seq = own.head_seq OFFSET 0
        ) head
        WHERE own.priority = 0 AND own.tenant = p_tenant AND own.ready_at IS NOT NULL AND head.routed_to IS NOT NULL
            AND (own.worker IS NULL OR own.ready_at < clock_timestamp())
            AND head.routed_to IS DISTINCT FROM (arm_of(own, head.agent)).candidate
        FOR NO KEY UPDATE OF own SKIP LOCKED
    LOOP
        -- With a lease, its worker may be late rather than dead, and still finish the turn as the candidate's.
        CONTINUE WHEN EXISTS (SELECT FROM workers WHERE id = s.worker AND alive_until > clock_timestamp());
        IF return_turns(s) AND s.worker IS NULL THEN
            PERFORM release_session(s.pk, s.head_seq);
        END IF;
    END LOOP;
END $$;

CALL called_from_python('return_waiting_turns');
