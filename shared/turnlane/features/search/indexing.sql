-- The text that a search reads of a message: what a user or an assistant said.
CREATE FUNCTION said_text(p_message jsonb, p_length integer) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN coalesce(left(CASE
        WHEN p_message ->> 'role' NOT IN ('user', 'assistant') THEN NULL
        WHEN jsonb_typeof(p_message -> 'content') = 'array' THEN (
            SELECT string_agg(part ->> 'text', E'\n') FROM jsonb_array_elements(p_message -> 'content') part
        )
        ELSE p_message ->> 'content'
    END, p_length), '');
END $$;

CREATE FUNCTION index_has_work() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM turn_log WHERE NOT replay) OR EXISTS (SELECT FROM stale_sessions) OR EXISTS (
        SELECT FROM index_progress WHERE walked_pk < (SELECT max(pk) FROM sessions)
    );
END $$;

-- The sessions whose rows in the catalog may be missing or behind, apart from those after `walked_pk`.
CREATE FUNCTION changed_sessions(p_tenant text) RETURNS SETOF bigint LANGUAGE plpgsql STABLE ROWS 100 AS $$
BEGIN
    RETURN QUERY
    SELECT of_session FROM turn_log WHERE NOT replay
    UNION SELECT of_session FROM stale_sessions
    UNION SELECT pk FROM sessions WHERE ready_at IS NOT NULL AND priority = 0 AND tenant = p_tenant;
END $$;

-- Of the next p_limit sessions in a range, marks those that differ from the catalog. Returns where it stopped.
CREATE FUNCTION mark_stale(p_after bigint, p_last bigint, p_limit integer) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    stopped_at bigint;
BEGIN
    WITH next AS (
        SELECT pk, agent, updated_at, epoch, last_position FROM sessions WHERE pk > p_after AND pk <= p_last
        ORDER BY pk LIMIT p_limit
    ), marked AS (
        INSERT INTO stale_sessions SELECT pk FROM next WHERE (
            SELECT (c.agent, c.updated_at, c.epoch, c.last_position)
                IS NOT DISTINCT FROM (next.agent, next.updated_at, next.epoch, next.last_position)
            FROM catalog c WHERE c.session_pk = next.pk
        ) IS NOT TRUE
    )
    SELECT CASE WHEN count(*) = p_limit THEN max(pk) ELSE p_last END INTO stopped_at FROM next;
    RETURN stopped_at;
END $$;

-- The transactions that may be inserting a session. Each takes this lock before it allocates a pk.
CREATE FUNCTION session_writers() RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT virtualtransaction FROM pg_locks
        WHERE relation = 'sessions'::regclass AND mode = 'RowExclusiveLock'
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    )
$$;

-- Finds the sessions that no turn announces: forks, and those stored before the index was.
-- Returns whether it could go further at once.
CREATE FUNCTION walk_sessions(p_limit integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    was index_progress := (SELECT own FROM index_progress own);
    p index_progress := was;
BEGIN
    -- Sessions that have just changed go first, so that a first indexing of millions does not delay them.
    IF EXISTS (SELECT FROM stale_sessions OFFSET p_limit) THEN
        RETURN false;
    END IF;
    IF p.walked_pk = p.seen_pk AND p.seen_pk < (SELECT max(pk) FROM sessions) THEN
        p.seen_pk := (SELECT max(pk) FROM sessions);
        p.writers := session_writers();
    END IF;
    -- Sessions do not commit in the order of their pks. The walk must not pass one that is not yet visible.
    IF p.writers <> '{}' AND NOT p.writers && session_writers() THEN
        p.writers := '{}';
    END IF;
    IF p.writers = '{}' AND p.walked_pk < p.seen_pk THEN
        p.walked_pk := mark_stale(p.walked_pk, p.seen_pk, p_limit);
    END IF;

    IF p IS DISTINCT FROM was THEN
        UPDATE index_progress SET walked_pk = p.walked_pk, seen_pk = p.seen_pk, writers = p.writers;
    END IF;
    RETURN p.writers = '{}' AND p.walked_pk < p.seen_pk;
END $$;

-- Takes stale sessions, and keeps them from being erased until the transaction ends. That holds up no turn.
-- The indexer waits for no row's lock, so it cannot deadlock: what is locked stays stale.
CREATE FUNCTION take_stale_sessions(p_limit integer, p_chain_prefix text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    pks bigint[];
    taken json;
BEGIN
    WITH removed AS (
        DELETE FROM stale_sessions WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM stale_sessions LIMIT p_limit
        )) RETURNING of_session
    )
    SELECT array_agg(pk) INTO pks FROM sessions
    WHERE pk = ANY (ARRAY(SELECT of_session FROM removed)) AND (NOT hidden OR starts_with(id, p_chain_prefix));

    WITH held AS (
        SELECT pk, tenant, scope, id, agent, created_at, updated_at, epoch, last_position FROM sessions
        WHERE pk = ANY (pks) FOR KEY SHARE SKIP LOCKED
    ), left_stale AS (
        INSERT INTO stale_sessions SELECT unnest(pks) EXCEPT SELECT pk FROM held
    )
    SELECT json_agg(each ORDER BY pk) INTO taken FROM (
        -- `read_to` is null for a session that is new to the index. A new epoch may have changed any message.
        SELECT *, (
            SELECT CASE WHEN c.epoch = held.epoch THEN c.last_position ELSE 0 END
            FROM catalog c WHERE c.session_pk = held.pk
        ) AS read_to FROM held
    ) each;
    RETURN coalesce(taken, '[]');
END $$;

-- [[pk, position, text], ...] for the messages that are not indexed, until about p_bytes have been read.
-- Each is locked, so that a redaction cannot come between this and the storing of its words. The text of one
-- that is being changed now is null.
CREATE FUNCTION unread_messages(p_sessions json, p_length integer, p_bytes integer) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    s record;
    place integer;
    said text;
    list json[] := '{}';
BEGIN
    <<reading>>
    FOR s IN
        SELECT * FROM json_to_recordset(p_sessions) AS given (pk bigint, read_to integer, last_position integer)
    LOOP
        FOR place, said IN
            SELECT m.position, (
                SELECT said_text(own.message, p_length) FROM messages own
                WHERE own.session_pk = s.pk AND own.position = m.position FOR SHARE SKIP LOCKED
            ) FROM messages m
            WHERE m.session_pk = s.pk AND m.position > coalesce(s.read_to, 0) AND m.position <= s.last_position
                AND NOT EXISTS (
                    SELECT FROM message_words w WHERE w.session_pk = s.pk AND w.position = m.position OFFSET 0
                )
            ORDER BY m.position
        LOOP
            list := list || json_build_array(s.pk, place, said);
            CONTINUE reading WHEN said IS NULL;
            -- A short message still costs a row.
            p_bytes := p_bytes - octet_length(said) - 100;
            EXIT reading WHEN p_bytes < 0;
        END LOOP;
        -- No message of this session is left.
        list := list || json_build_array(s.pk, s.last_position, '');
    END LOOP;
    RETURN to_json(list);
END $$;

-- Stores the words of a batch, and brings the catalog up to date. p_sessions are those that were taken, with `read_to`
-- moved on, and with `id_words` if they are new.
CREATE FUNCTION store_words(p_sessions json, p_messages json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO message_words
    SELECT * FROM json_to_recordset(p_messages) AS given (pk bigint, "position" integer, words tsvector);
    WITH given AS (
        SELECT * FROM json_to_recordset(p_sessions) AS given (
            pk bigint, tenant text, agent text, created_at timestamptz, updated_at timestamptz, epoch integer,
            last_position integer, read_to integer, id_words tsvector
        )
    ), named AS (
        INSERT INTO id_words SELECT pk, given.id_words FROM given WHERE given.id_words IS NOT NULL
    ), unfinished AS (
        INSERT INTO stale_sessions SELECT pk FROM given WHERE read_to < last_position
    )
    INSERT INTO catalog SELECT pk, tenant, agent, created_at, updated_at, epoch, read_to FROM given
    ON CONFLICT (session_pk) DO UPDATE
    SET agent = excluded.agent, updated_at = excluded.updated_at, epoch = excluded.epoch,
        last_position = excluded.last_position;
END $$;

CALL called_from_python(
    'index_has_work', 'changed_sessions', 'walk_sessions', 'take_stale_sessions', 'unread_messages', 'store_words'
);
