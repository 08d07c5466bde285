-- The caller of each function that writes holds the session's lock.

-- Pauses the session once the turn that handed it over has ended. A replay only shows that the agent would hand over,
-- and goes on with its recording.
CREATE FUNCTION begin_handover(t turns) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF t.options ->> 'is_replay' IS DISTINCT FROM 'true' THEN
        UPDATE sessions SET paused = true, handed_over_by = t.id WHERE pk = t.session_pk;
        PERFORM skip_unfinished(t.session_pk), on_session_paused(t.session_pk);
    END IF;
END $$;

-- Notes the handover's reason on the turn. A tool's effect commits while its turn runs. Pausing then would silence the
-- reply, so that waits for the turn's end.
CREATE FUNCTION ask_for_handover(t turns, s sessions, p_key text, p_change json) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    t.handover := p_change ->> 0;
    UPDATE turns SET handover = t.handover WHERE id = t.id;
    IF t.finished_at IS NOT NULL THEN
        PERFORM begin_handover(t);
    END IF;
    RETURN t;
END $$;

-- Gives a retry the handover of the turn that it repeats. A retry does not make its calls again, so otherwise the agent
-- would say that a person takes over, and none would.
CREATE FUNCTION inherit_handover(t turns) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    SELECT handover INTO t.handover FROM turns
    WHERE session_pk = t.session_pk AND seq < t.seq AND root_id = t.root_id ORDER BY seq DESC LIMIT 1;
    UPDATE turns SET handover = t.handover WHERE id = t.id AND t.handover IS NOT NULL;
    RETURN t;
END $$;

CREATE FUNCTION waiting_handovers(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT t.id, t.finished_at, json_build_object(
        'reason', t.handover, 'text', customers_text(t), 'turn_id', t.id, 'actions', '["reply", "answer"]'::json
    )
    FROM sessions s JOIN turns t ON t.id = s.handed_over_by
    WHERE s.pk = p_session_pk AND NOT EXISTS (
        SELECT FROM turns later WHERE session_pk = p_session_pk AND seq > t.seq AND status = 'completed'
            AND is_by_person(later) AND replaced_by IS NULL
    )
$$;
