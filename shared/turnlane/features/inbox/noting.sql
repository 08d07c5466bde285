-- Marks a session for a worker to look at its items. A feature calls this in each transaction that may open one of its
-- items, and so holds the session's lock.
CREATE FUNCTION recheck_inbox(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO inbox_changes VALUES (p_session_pk) ON CONFLICT DO NOTHING;
END $$;

-- The same for sessions that are not locked. One that is being erased is left out.
CREATE FUNCTION recheck_inboxes(p_session_pks bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM recheck_inbox(pk) FROM (
        SELECT pk FROM sessions WHERE pk = ANY (p_session_pks) FOR NO KEY UPDATE SKIP LOCKED
    ) held;
END $$;

-- Makes the rows of a locked session agree with its items, and announces each new one to p_url, if there is one.
CREATE FUNCTION note_inbox(p_session_pk bigint, p_url text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    i inbox_items;
    item json;
BEGIN
    DELETE FROM inbox_changes WHERE session_pk = p_session_pk;
    DELETE FROM inbox_items WHERE session_pk = p_session_pk AND id <> ALL (ARRAY(
        SELECT inbox_id(p_session_pk, kind, key, since) FROM inbox_items_of(p_session_pk)
    ));
    FOR i IN SELECT * FROM new_inbox_items(p_session_pk) ORDER BY since LOOP
        INSERT INTO inbox_items SELECT i.*;
        item := CASE WHEN p_url IS NOT NULL THEN inbox_item_json(i) END;
        CONTINUE WHEN item IS NULL;
        PERFORM owe_callback(
            p_session_pk, 'dlv_' || replace(gen_random_uuid()::text, '-', ''), i.id, p_url, 'inbox.opened',
            clock_timestamp(), item::text
        );
    END LOOP;
END $$;

-- Notes the items of up to p_limit changed sessions, and returns how many that were. p_urls maps each agent that the
-- caller has to its `inbox_url`. A session of another agent is left to a live worker that has it.
CREATE FUNCTION note_inboxes(p_urls jsonb, p_default_agent text, p_limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    changed record;
    noted integer := 0;
BEGIN
    PERFORM recheck_inboxes(ARRAY(SELECT watched_sessions() LIMIT p_limit));
    FOR changed IN
        SELECT held.* FROM (SELECT session_pk FROM inbox_changes ORDER BY at) c, LATERAL (
            SELECT pk, coalesce(agent, p_default_agent) AS agent FROM sessions
            WHERE pk = c.session_pk AND (agent IS NULL OR p_urls ? agent OR NOT EXISTS (
                SELECT FROM workers WHERE alive_until > clock_timestamp() AND agent = ANY (agents)
            ))
            FOR NO KEY UPDATE SKIP LOCKED
        ) held LIMIT p_limit
    LOOP
        PERFORM note_inbox(changed.pk, p_urls ->> changed.agent);
        noted := noted + 1;
    END LOOP;
    RETURN noted;
END $$;

-- Finds the rows whose cause has ended with no turn of their session, as when a call's result comes late.
-- No list shows them, so it is enough to try some each time.
CREATE FUNCTION recheck_closed_items() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM recheck_inboxes(ARRAY(
        SELECT (i).session_pk FROM (SELECT i FROM inbox_items i WHERE NOT dismissed ORDER BY random() LIMIT 2000) tried
        WHERE inbox_item_json(i) IS NULL
    ));
END $$;

-- Removes the text from a session's `inbox.opened` callbacks, since they may quote any of its turns.
CREATE FUNCTION redact_announcements(p_session_pk bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE deliveries
    SET body = jsonb_set(body::jsonb, '{data}', (body::jsonb -> 'data') || '{"reason": "", "text": null}')::text
    WHERE session_pk = p_session_pk AND type = 'inbox.opened'
$$;

CALL called_from_python('recheck_inbox', 'note_inbox', 'note_inboxes', 'recheck_closed_items');
