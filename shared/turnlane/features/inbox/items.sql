-- An item's id, which is a hash of its cause. A cause that ends and comes back later is a new item.
CREATE FUNCTION inbox_id(p_session_pk bigint, p_kind text, p_key text, p_since timestamptz) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT 'inb_' || left(encode(sha256(convert_to(
        concat_ws(' ', p_session_pk, p_kind, p_key, iso(p_since)), 'UTF8'
    )), 'hex'), 32)
$$;

-- The session's items as they are now, or only the one of this kind and key. This is filled in from the features'
-- `inbox`. Nobody waits in a session of a lower priority, such as a replay's.
CREATE FUNCTION inbox_items_of(p_session_pk bigint, p_kind text DEFAULT NULL, p_key text DEFAULT NULL)
RETURNS TABLE (kind text, key text, since timestamptz, about json) LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    IF EXISTS (SELECT FROM sessions WHERE pk = p_session_pk AND priority = 0) THEN
        -- hook: inbox_items
    END IF;
END $$;

-- The fields of an `InboxItem`, or null if its cause has been dealt with.
CREATE FUNCTION inbox_item_json(i inbox_items) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT row_to_json(item) FROM (
        SELECT i.id, 'inbox_item' AS object, i.kind, s.tenant, s.scope, s.id AS session_id, s.agent, s.paused,
            iso(i.since) AS since, i.assignee, i.dismissed, about.reason, nullif(left(about.text, 1000), '') AS text,
            about.actions, about.turn_id, about.approval_id, about.call_id, about.delivery_id
        FROM sessions s, inbox_items_of(i.session_pk, i.kind, i.key) now, json_to_record(now.about) AS about (
            reason text, text text, actions json, turn_id text, approval_id text, call_id text, delivery_id text
        )
        WHERE s.pk = i.session_pk AND now.since = i.since
    ) item);
END $$;

-- The rows that the session's items need and do not have.
CREATE FUNCTION new_inbox_items(p_session_pk bigint) RETURNS SETOF inbox_items LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY
    SELECT its_id COLLATE "C", s.pk, s.tenant, s.scope, now.kind COLLATE "C", now.key COLLATE "C", now.since,
        s.assignee, false
    FROM sessions s, inbox_items_of(p_session_pk) now, inbox_id(p_session_pk, now.kind, now.key, now.since) its_id
    WHERE s.pk = p_session_pk AND NOT EXISTS (SELECT FROM inbox_items WHERE id = its_id COLLATE "C" OFFSET 0);
END $$;

-- The sessions with an item that has opened without any write, and has no row. This is filled in from `inbox` too.
CREATE FUNCTION watched_sessions() RETURNS SETOF bigint LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    -- hook: inbox_watched
END $$;

-- The items, of one tenant or of all, that have opened since a worker last looked. A long backlog of changes is left
-- to the workers, or a request would take as long as they do.
CREATE FUNCTION unnoted_inbox_items(p_tenant text) RETURNS SETOF inbox_items LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY
    SELECT new.* FROM (
        SELECT pk FROM (
            SELECT pk, min(at) AS at FROM (
                SELECT session_pk, at FROM inbox_changes UNION ALL SELECT watched_sessions(), NULL
            ) changes (pk, at) GROUP BY pk ORDER BY 2
        ) changed
        WHERE p_tenant IS NULL OR p_tenant = (SELECT tenant FROM sessions WHERE sessions.pk = changed.pk)
        LIMIT 500
    ) first, new_inbox_items(first.pk) new;
END $$;

-- Up to p_limit items after a place. A null filter lets all through, and "" as p_assignee only
-- those that nobody has. All is read as of one moment.
CREATE FUNCTION list_inbox(
    p_tenant text, p_scope text, p_limit integer, p_dismissed boolean DEFAULT false, p_descending boolean DEFAULT false,
    p_after_since timestamptz DEFAULT NULL, p_after_id text DEFAULT NULL, p_id text DEFAULT NULL,
    p_kind text DEFAULT NULL, p_assignee text DEFAULT NULL, p_session_id text DEFAULT NULL
) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    i inbox_items;
    item json;
    items json[] := '{}';
BEGIN
    FOR i IN
        SELECT * FROM (
            SELECT * FROM inbox_items WHERE tenant = p_tenant AND NOT dismissed AND p_dismissed IS NOT TRUE
            UNION ALL SELECT * FROM inbox_items WHERE tenant = p_tenant AND dismissed AND p_dismissed IS NOT FALSE
            UNION ALL SELECT * FROM unnoted_inbox_items(p_tenant) WHERE p_dismissed IS NOT TRUE
        ) known
        WHERE (p_scope IS NULL OR scope = p_scope) AND (p_id IS NULL OR id = p_id) AND (p_kind IS NULL OR kind = p_kind)
            AND (p_assignee IS NULL OR coalesce(assignee, '') = p_assignee)
            AND (p_session_id IS NULL OR CASE WHEN p_scope IS NULL
                THEN p_session_id = (SELECT s.id FROM sessions s WHERE s.pk = known.session_pk)
                ELSE session_pk = (
                    SELECT s.pk FROM sessions s WHERE s.tenant = p_tenant AND s.scope = p_scope AND s.id = p_session_id
                ) END)
            AND (p_after_id IS NULL OR CASE WHEN p_descending THEN (since, id) < (p_after_since, p_after_id)
                ELSE (since, id) > (p_after_since, p_after_id) END)
        ORDER BY CASE WHEN p_descending THEN since END DESC, CASE WHEN p_descending THEN id END DESC, since, id
    LOOP
        item := inbox_item_json(i);
        CONTINUE WHEN item IS NULL;
        items := items || item;
        EXIT WHEN cardinality(items) = p_limit;
    END LOOP;
    RETURN to_json(items);
END $$;

-- The seconds that the oldest open item of any tenant has waited, or 0 if nobody waits.
CREATE FUNCTION longest_inbox_wait() RETURNS double precision LANGUAGE plpgsql STABLE AS $$
DECLARE
    i inbox_items;
BEGIN
    FOR i IN
        SELECT * FROM inbox_items WHERE NOT dismissed UNION ALL SELECT * FROM unnoted_inbox_items(NULL) ORDER BY since
    LOOP
        IF inbox_item_json(i) IS NOT NULL THEN
            RETURN extract(epoch FROM clock_timestamp() - i.since);
        END IF;
    END LOOP;
    RETURN 0;
END $$;

CALL called_from_python('list_inbox', 'longest_inbox_wait');
