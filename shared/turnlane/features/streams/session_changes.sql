CREATE FUNCTION creation_mark(s sessions) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT (extract(epoch FROM s.created_at) * 1000000)::bigint
$$;

-- What a session's stream still lacks, in batches. One statement reads it all, so no turn is seen to have
-- ended without its messages. Returns null if there is no such session.
CREATE FUNCTION session_changes(
    p_tenant text, p_scope text, p_session_id text, p_position integer, p_message_seq integer,
    p_done_seq integer, p_seen_seq integer, p_text_seq integer, p_max_turns integer, p_max_messages integer,
    p_max_bytes integer
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    its_pk bigint := (SELECT pk FROM sessions WHERE tenant = p_tenant AND scope = p_scope AND id = p_session_id);
    size bigint;
    bytes bigint := 0;
    counted integer := 0;
BEGIN
    -- With large messages a batch is shorter. The turns that hold them are as large.
    FOR size IN
        SELECT text_size(message) FROM messages WHERE session_pk = its_pk AND position > p_position
        ORDER BY position LIMIT p_max_messages
    LOOP
        bytes := bytes + size;
        counted := counted + 1;
        IF bytes > p_max_bytes THEN
            p_max_messages := counted;
            p_max_turns := least(p_max_turns, counted);
            EXIT;
        END IF;
    END LOOP;
    RETURN (
        SELECT json_build_object(
            'max_messages', p_max_messages,
            'created', creation_mark(s),
            'progress', json_build_array(s.pk, s.fence, s.head_seq, s.last_seq),
            'messages', ARRAY(
                SELECT json_build_array(m.position, m.turn_seq, json_build_object(
                    'id', m.id, 'turn_id', m.turn_id, 'created_at', iso(m.created_at), 'message', m.message
                )::text)
                FROM messages m
                WHERE m.session_pk = s.pk AND m.position > coalesce((
                    SELECT sent.position FROM messages sent
                    WHERE sent.session_pk = s.pk AND sent.position <= p_position AND sent.turn_seq <= p_message_seq
                    ORDER BY sent.position DESC LIMIT 1
                ), 0)
                ORDER BY m.position LIMIT p_max_messages
            ),
            'ended', ARRAY(
                SELECT json_build_array(t.seq, t.id, t.status, turn_json(t, s)) FROM turns t
                WHERE t.session_pk = s.pk AND t.seq > p_done_seq AND t.seq < s.head_seq
                ORDER BY t.seq LIMIT p_max_turns
            ),
            'open', ARRAY(
                SELECT json_build_array(t.seq, t.id, t.status, turn_json(t, s)) FROM turns t
                WHERE t.session_pk = s.pk AND t.seq >= s.head_seq AND t.seq = ANY (
                    ARRAY(
                        SELECT seq FROM turns
                        WHERE session_pk = s.pk AND seq >= greatest(p_seen_seq + 1, s.head_seq)
                        -- As many as one merge can hold, so the running turn is never ahead of these.
                        ORDER BY seq LIMIT 100
                    ) || ARRAY(
                        SELECT seq FROM turns WHERE session_pk = s.pk AND status = 'running' AND merged_into IS NULL
                    ) || p_text_seq
                )
                ORDER BY t.seq
            )
        )
        FROM sessions s WHERE s.tenant = p_tenant AND s.scope = p_scope AND s.id = p_session_id
    );
END $$;

-- p_keys is [[tenant, scope, id], ...]. Returns each one's progress, as above, or null, in the same order.
CREATE FUNCTION session_progress(p_keys jsonb) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT (
            SELECT json_build_array(s.pk, s.fence, s.head_seq, s.last_seq) FROM sessions s
            WHERE s.tenant = wanted.key ->> 0 AND s.scope = wanted.key ->> 1 AND s.id = wanted.key ->> 2
        )
        FROM jsonb_array_elements(p_keys) WITH ORDINALITY AS wanted (key, place) ORDER BY wanted.place
    ));
END $$;

CALL called_from_python('session_changes', 'session_progress');
