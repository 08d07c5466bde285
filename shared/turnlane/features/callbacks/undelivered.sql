-- Whether a delivery has failed for about a quarter of a minute. Its retries go on for a day, but no customer waits
-- that long, so staff are told now.
CREATE FUNCTION is_stuck(d deliveries) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT d.failures >= 5
$$;

CREATE FUNCTION stuck_delivery(p_session_pk bigint, p_lane bigint) RETURNS SETOF deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM deliveries d
    WHERE session_pk = p_session_pk AND lane = p_lane AND status = 'pending' AND is_stuck(d) LIMIT 1
$$;

-- The replies that were given up or may not have arrived, that are stuck, or that wait behind a callback that is.
CREATE FUNCTION undelivered_replies(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT d.id, coalesce(d.resent_at, d.created_at), json_build_object(
        'reason', concat_ws(' ',
            rtrim(coalesce(stuck.attempts, d.attempts) -> -1 -> 'error' ->> 'message', '.') || '.',
            CASE d.status WHEN 'failed' THEN 'Turnlane has given up.' WHEN 'pending' THEN 'Turnlane keeps trying.'
                ELSE 'It is unknown whether the reply arrived, so a resend may repeat it.' END
        ),
        'text', t.output_text, 'turn_id', t.id, 'delivery_id', d.id, 'actions', '["resend"]'::json
    )
    FROM deliveries d
        LEFT JOIN LATERAL stuck_delivery(d.session_pk, d.lane) stuck ON d.status = 'pending'
        JOIN LATERAL (
            SELECT id, output_text, replaced_by, status = 'completed' AND attachments IS NOT NULL AS has_files
            FROM turns WHERE id = d.turn_id OFFSET 0
        ) t ON true
    WHERE d.session_pk = p_session_pk AND d.status <> 'delivered'
        AND (d.status <> 'pending' OR stuck.id IS NOT NULL) AND t.replaced_by IS NULL
        -- Other carriers than HTTP try only what has something for the customer, which may be a notice of their own.
        AND (t.output_text IS NOT NULL OR t.has_files OR (d.url NOT ILIKE 'http%' AND d.attempts <> '[]'))
$$;
