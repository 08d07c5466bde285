-- Gives an imported session's pending approvals their jobs again, or expires them. One may have been decided since the
-- export, and its call must not be made again.
CREATE FUNCTION restore_approvals(p_session_pk bigint, p_keep boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    a approvals;
BEGIN
    FOR a IN SELECT * FROM approvals WHERE session_pk = p_session_pk AND status = 'pending' LOOP
        IF p_keep AND a.user_said IS NULL AND NOT EXISTS (
            SELECT FROM audit WHERE tenant = a.tenant AND session_id = (SELECT id FROM sessions WHERE pk = p_session_pk)
                AND action IN ('approval.approved', 'approval.denied') AND target ->> 'id' = a.id
        ) THEN
            PERFORM put_job(p_session_pk, 'approval', a.id, a.expires_at);
        ELSE
            UPDATE approvals SET status = 'expired', decided_at = clock_timestamp(), reason = CASE WHEN p_keep
                THEN 'It was decided after the session was exported.' ELSE 'It was dropped by an import.' END
            WHERE id = a.id;
            PERFORM end_approval(p_session_pk, a.id, 'This call is no longer waiting. It may have been made elsewhere.');
        END IF;
    END LOOP;
END $$;

CALL called_from_python('restore_approvals');
