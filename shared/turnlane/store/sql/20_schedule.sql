-- The caller of each of these holds the session's row lock.

CREATE OR REPLACE FUNCTION first_unfinished(p_session_pk bigint, p_head_seq integer) RETURNS turns
LANGUAGE plpgsql /* inner */ AS $$
DECLARE
    head turns;
BEGIN
    SELECT * INTO head FROM turns
    WHERE session_pk = p_session_pk AND seq >= p_head_seq AND finished_at IS NULL
    ORDER BY seq LIMIT 1;
    RETURN head;
END $$;

-- Drops the lease, if there is one, and works out when the session next needs a worker.
-- Returns the seconds until then, or null if it has no unfinished turn.
CREATE OR REPLACE FUNCTION release_session(p_session_pk bigint, p_head_seq integer) RETURNS double precision
LANGUAGE plpgsql AS $$
BEGIN
    RETURN release_for(p_session_pk, first_unfinished(p_session_pk, p_head_seq), NULL, NULL);
END $$;

-- With p_position it also marks the history's new end, which saves a finishing turn an UPDATE.
CREATE OR REPLACE FUNCTION release_for(p_session_pk bigint, head turns, p_position integer, p_seal text)
RETURNS double precision LANGUAGE plpgsql /* inner */ AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    ready timestamptz;
BEGIN
    UPDATE sessions SET
        fence = fence + 1,
        worker = NULL,
        last_position = coalesce(p_position, last_position),
        seal = CASE WHEN p_position IS NULL THEN seal ELSE p_seal END,
        head_seq = coalesce(head.seq, last_seq + 1),
        -- A session that is already waiting keeps its place, or steady submits would starve it.
        ready_at = CASE WHEN head.seq IS NOT NULL
            THEN greatest(head.not_before, least(CASE WHEN worker IS NULL THEN ready_at END, moment)) END,
        ready_agent = needed_agent(head),
        expires_at = coalesce(
            moment + make_interval(secs => expire_after_seconds), CASE WHEN own_expiry THEN expires_at END
        ),
        updated_at = moment
    WHERE pk = p_session_pk
    RETURNING ready_at INTO ready;
    RETURN extract(epoch FROM ready - moment);
END $$;

-- Makes due the next delivery of one of the session's URLs. It waits for every earlier turn with that
-- URL, or the cancel of a queued turn would be announced before the reply to the turn ahead of it.
CREATE OR REPLACE FUNCTION schedule_lane(p_session_pk bigint, p_lane bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM deliveries WHERE session_pk = p_session_pk AND lane = p_lane AND due_at IS NOT NULL) THEN
        RETURN;
    END IF;
    UPDATE deliveries d SET due_at = clock_timestamp()
    WHERE d.pk = (
        SELECT pk FROM deliveries WHERE session_pk = p_session_pk AND lane = p_lane AND status = 'pending'
        ORDER BY turn_seq LIMIT 1
    ) AND NOT EXISTS (
        SELECT FROM turns t
        WHERE t.session_pk = p_session_pk AND t.seq >= (SELECT head_seq FROM sessions WHERE pk = p_session_pk)
            AND t.seq < d.turn_seq AND t.finished_at IS NULL AND t.callback_url = d.url
    );
END $$;

-- Steps from lane to lane, so that a dead receiver's backlog does not slow the session's turns.
CREATE OR REPLACE FUNCTION schedule_deliveries(p_session_pk bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    each_lane bigint := (
        SELECT lane FROM deliveries WHERE session_pk = p_session_pk AND status = 'pending' ORDER BY lane LIMIT 1
    );
BEGIN
    WHILE each_lane IS NOT NULL LOOP
        PERFORM schedule_lane(p_session_pk, each_lane);
        each_lane := (
            SELECT lane FROM deliveries WHERE session_pk = p_session_pk AND status = 'pending' AND lane > each_lane
            ORDER BY lane LIMIT 1
        );
    END LOOP;
END $$;

-- Gives the unfinished turns from p_first to p_last their final status, and writes their deliveries.
-- A turn that was merged into another gets no output. Returns [[id, turn as text], ...].
CREATE OR REPLACE FUNCTION end_turns(
    p_session_pk bigint, p_first integer, p_last integer, p_status text, p_error json DEFAULT NULL,
    p_output json DEFAULT NULL, p_output_text text DEFAULT NULL, p_incomplete text DEFAULT NULL,
    p_usage json DEFAULT NULL, p_state json DEFAULT NULL
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    s sessions;
    t turns;
    turn text;
    ended json[] := '{}';
    has_delivery boolean := false;
BEGIN
    SELECT * INTO s FROM sessions WHERE pk = p_session_pk;
    FOR t IN
        WITH changed AS (
            UPDATE turns SET
                status = p_status,
                error = p_error,
                output = CASE WHEN merged_into IS NULL THEN p_output WHEN p_status = 'completed' THEN '[]' END,
                output_text = CASE WHEN merged_into IS NULL THEN p_output_text END,
                incomplete = CASE WHEN merged_into IS NULL THEN p_incomplete END,
                usage = CASE WHEN merged_into IS NULL THEN p_usage END,
                state = CASE WHEN merged_into IS NULL THEN p_state END,
                progress = NULL,
                finished_at = clock_timestamp()
            WHERE session_pk = s.pk AND seq BETWEEN p_first AND p_last AND finished_at IS NULL
            RETURNING *
        )
        SELECT * FROM changed ORDER BY seq
    LOOP
        -- Nobody watches a replay's turns.
        turn := CASE WHEN s.priority = 0 OR t.callback_url IS NOT NULL THEN turn_json(t, s) ELSE '' END;
        ended := ended || json_build_array(t.id, turn);
        INSERT INTO turn_log VALUES (
            t.finished_at, coalesce(t.agent, ''), t.status, t.attempts,
            extract(epoch FROM coalesce(t.started_at, t.finished_at) - t.created_at),
            extract(epoch FROM t.finished_at - t.created_at),
            coalesce((t.usage ->> 'input_tokens')::bigint, 0), coalesce((t.usage ->> 'output_tokens')::bigint, 0)
        );
        IF t.callback_url IS NOT NULL THEN
            has_delivery := true;
            INSERT INTO deliveries (id, session_pk, tenant, scope, turn_id, turn_seq, type, url, body) VALUES (
                'dlv_' || substr(t.id, 6), s.pk, s.tenant, s.scope, t.id, t.seq, 'turn.' || t.status,
                t.callback_url,
                format('{"type":"turn.%s","timestamp":"%s","data":%s}', t.status, iso(t.finished_at), turn)
            );
        END IF;
    END LOOP;
    IF has_delivery THEN
        PERFORM schedule_deliveries(s.pk);
    END IF;
    RETURN to_json(ended);
END $$;

-- p_messages is [{position, id, turn_id, turn_seq, message, signature}, ...], in order. Returns the last
-- position, which the caller must write to the session.
CREATE OR REPLACE FUNCTION insert_messages(p_session_pk bigint, p_messages jsonb) RETURNS integer
LANGUAGE plpgsql /* inner */ AS $$
BEGIN
    INSERT INTO messages (session_pk, position, id, turn_id, turn_seq, message, signature)
    SELECT p_session_pk, m.* FROM jsonb_to_recordset(p_messages)
        AS m ("position" integer, id text, turn_id text, turn_seq integer, message jsonb, signature text);
    RETURN p_messages -> -1 ->> 'position';
END $$;

CREATE OR REPLACE FUNCTION store_messages(p_session_pk bigint, p_messages jsonb, p_seal text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    new_position integer := insert_messages(p_session_pk, p_messages);
BEGIN
    UPDATE sessions SET last_position = new_position, seal = p_seal WHERE pk = p_session_pk;
END $$;

-- Workers cache histories. Whoever changes or removes a message, by the API or by hand, makes them reload.
CREATE OR REPLACE FUNCTION bump_epochs() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sessions SET epoch = epoch + 1 WHERE pk = ANY (ARRAY(SELECT DISTINCT session_pk FROM changed));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER messages_updated AFTER UPDATE ON messages
REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION bump_epochs();

CREATE OR REPLACE TRIGGER messages_deleted AFTER DELETE ON messages
REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION bump_epochs();
