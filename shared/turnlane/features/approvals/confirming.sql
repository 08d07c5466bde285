-- True or false if the turn's whole input is a plain yes or no, and otherwise null.
CREATE FUNCTION yes_or_no(t turns) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT CASE
        -- hook: yes_or_no
    END FROM input_text(t, 200) said WHERE json_array_length(t.input) = 1 AND pg_column_size(t.input) < 200
$$;

-- Writes the audit entry for a customer's decision. A customer has no key, so no audited route writes one. An import
-- reads the entry, so as not to ask them a second time.
CREATE FUNCTION audit_users_decision(p_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM write_audit(
        'audit_' || replace(gen_random_uuid()::text, '-', ''), 'approval.' || status, tenant, decided_with, NULL,
        jsonb_build_object('scope', scope, 'id', id), 'approvals'
    ) FROM approvals WHERE id = p_id;
END $$;

-- Takes a plain yes or no as the customer's decision, for clients that show only text. The message must have come after
-- the question, and the question must be the last thing said to them. The message's turn becomes the decision's turn,
-- so its reply is the outcome. If several calls were asked about together, the others' jobs queue a turn each.
CREATE FUNCTION decide_by_message(t turns, s sessions) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    approve boolean := yes_or_no(t);
    asking turns;
    a approvals;
BEGIN
    -- With more to merge, the customer has not finished. A yes to a question of the agent's confirms no call.
    IF approve IS NULL OR t.handoff OR t.root_id <> t.id OR (t.on_busy = 'merge' AND s.last_seq > t.seq)
        OR t.options -> 'question_id' IS NOT NULL OR t.options -> 'resume' IS NOT NULL
    THEN
        RETURN t;
    END IF;
    SELECT * INTO asking FROM turns
    WHERE session_pk = s.pk AND seq < t.seq AND output_text IS NOT NULL AND replaced_by IS NULL
    ORDER BY seq DESC LIMIT 1;
    FOR a IN
        UPDATE approvals SET user_said = approve
        WHERE id = ANY (ARRAY(SELECT asked ->> 0 FROM json_array_elements(asking.approvals) asked))
            AND asking.finished_at < t.created_at AND strpos(asking.output_text, prompt) > 0
            AND status = 'pending' AND user_said IS NULL AND expires_at > clock_timestamp()
        RETURNING *
    LOOP
        PERFORM put_job(s.pk, 'approval', a.id, clock_timestamp());
        CONTINUE WHEN t.trigger = 'approval';
        UPDATE approvals SET
            status = CASE WHEN approve THEN 'approved' ELSE 'denied' END, decided_by = 'user',
            decided_with = 'message', decided_at = clock_timestamp(), decision_turn_id = t.id
        WHERE id = a.id RETURNING * INTO a;
        PERFORM audit_users_decision(a.id);
        UPDATE turns SET trigger = 'approval', owed = true, on_busy = 'enqueue', options = (
            SELECT json_object_agg(key, value) FROM (
                SELECT * FROM json_each(t.options) UNION ALL SELECT 'decision', json_build_object(
                    'id', a.id, 'tool', a.tool, 'arguments', a.arguments, 'status', a.status, 'place', a.place
                )
            ) each
        ) WHERE id = t.id RETURNING * INTO t;
    END LOOP;
    RETURN t;
END $$;

CALL called_from_python('audit_users_decision');
