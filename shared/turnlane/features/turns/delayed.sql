-- Whether a running turn has lost its worker.
CREATE FUNCTION is_orphaned(t turns) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT is_abandoned(s) FROM sessions s WHERE pk = t.session_pk);
END $$;

-- Whether a customer waits for this unfinished turn, and it has taken five minutes or is not due until it has.
-- It stays so while a later attempt runs, or each attempt would announce it again. Only a first attempt that began in
-- time, and whose worker lives, is left alone, since some agents are meant to work for longer.
CREATE FUNCTION is_delayed(t turns) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT t.finished_at IS NULL AND t.skipped IS NULL AND t.merged_into IS NULL
        AND (is_by_person(t) OR (t.kind = 'reply' AND (t.trigger = 'message' OR t.owed)))
        AND t.created_at + interval '5 minutes' < greatest(t.not_before, statement_timestamp())
        AND (t.status = 'queued' OR t.attempts > 1 OR t.created_at + interval '5 minutes' < t.started_at OR is_orphaned(t))
$$;

CREATE FUNCTION why_delayed(t turns, s sessions) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE CASE WHEN t.status = 'queued' OR is_orphaned(t) THEN why_waiting(t, s) END
        WHEN 'retry' THEN concat_ws(' ', 'The agent has failed, and will try again.', left(t.last_error ->> 'message', 900))
        WHEN 'budget' THEN 'The monthly budget is used up.'
        WHEN 'file' THEN 'A file of the message has not been received yet.'
        WHEN 'rate_limit' THEN 'The agent has reached its limit on requests.'
        WHEN 'tenant_limit' THEN 'The tenant has reached its limit on running turns.'
        WHEN 'no_worker' THEN 'No live worker can run the turn.'
        WHEN 'free_slot' THEN 'All workers are busy.'
        WHEN 'earlier_turn' THEN 'An earlier turn has not ended.'
        ELSE 'The reply is taking over five minutes.' END
$$;

-- The inbox items for delayed turns. The key is not the turn's id alone, so that dismissing this item does not dismiss
-- the turn's failure.
CREATE FUNCTION delayed_turns(p_session_pk bigint) RETURNS TABLE (key text, since timestamptz, about json)
LANGUAGE sql STABLE AS $$
    SELECT 'delayed ' || t.id, t.created_at, json_build_object(
        'reason', concat(CASE WHEN is_by_person(t) THEN 'A person''s reply has not been sent. ' END, why_delayed(t, s)),
        'text', CASE WHEN is_by_person(t) THEN left(t.input -> 0 ->> 'content', 1000) ELSE customers_text(t) END,
        'turn_id', t.id, 'actions', array_remove(ARRAY[
            CASE WHEN t.waiting_for = 'retry' AND t.not_before > statement_timestamp() THEN 'try-now' END,
            CASE WHEN NOT (is_by_person(t) OR t.owed) THEN 'reply' END
        ], NULL)
    )
    FROM sessions s JOIN turns t ON t.session_pk = s.pk AND t.seq >= s.head_seq
    WHERE s.pk = p_session_pk AND is_delayed(t)
$$;

-- Lets the inbox watch for delayed turns, since a turn becomes delayed with no write. Every read of the inbox runs
-- this, so by default it looks only at the sessions of each tenant that are due first. With null it looks at all.
CREATE FUNCTION all_delayed_turns(p_per_tenant integer DEFAULT 500) RETURNS TABLE (session_pk bigint, key text)
LANGUAGE sql STABLE AS $$
    SELECT t.session_pk, 'delayed ' || t.id FROM busy_tenants() busy, LATERAL (
        SELECT pk, head_seq FROM sessions s
        WHERE s.priority = busy.priority AND s.tenant = busy.tenant AND s.ready_at IS NOT NULL
        ORDER BY s.ready_at LIMIT p_per_tenant
    ) s, LATERAL (
        SELECT session_pk, id FROM turns t WHERE t.session_pk = s.pk AND t.seq >= s.head_seq AND is_delayed(t) OFFSET 0
    ) t
    WHERE busy.priority = 0
$$;

-- Finds the new items of a longer backlog, in up to p_limit sessions. Returns in how many.
CREATE FUNCTION recheck_delayed_turns(p_limit integer) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    found_pks bigint[] := ARRAY(
        SELECT late.session_pk FROM all_delayed_turns(NULL) late
        WHERE NOT EXISTS (SELECT FROM inbox_items i WHERE i.session_pk = late.session_pk AND i.key = late.key OFFSET 0)
            AND NOT EXISTS (SELECT FROM inbox_changes c WHERE c.session_pk = late.session_pk OFFSET 0)
        LIMIT p_limit
    );
BEGIN
    PERFORM recheck_inboxes(found_pks);
    RETURN cardinality(found_pks);
END $$;

CALL called_from_python('recheck_delayed_turns');
