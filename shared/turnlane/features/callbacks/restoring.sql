-- Marks an imported session's pending deliveries as failed. They may have been sent since the export, so only a person
-- sends them again.
CREATE FUNCTION give_up_imported(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM jobs WHERE session_pk = p_session_pk AND kind = 'callback';
    UPDATE deliveries SET status = 'failed', finished_at = clock_timestamp(), attempts = attempts || jsonb_build_object(
        'at', iso(clock_timestamp()), 'duration_ms', 0, 'status_code', NULL, 'error', jsonb_build_object(
            'code', 'imported', 'message', 'It had not been delivered when its session was exported. It may have been since.'
        )
    ) WHERE session_pk = p_session_pk AND status = 'pending';
END $$;

CALL called_from_python('give_up_imported');
