-- The caller of each function that takes a session holds its lock.

-- Stores the content, unless the scope has it. With no session it is an upload, which is kept for a day.
-- Returns the `file` of a part that names it.
CREATE FUNCTION keep_file(
    p_tenant text, p_scope text, p_session_pk bigint, p_data bytea, p_filename text, p_media_type text
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    its_id text := 'file_' || left(encode(sha256(p_data), 'hex'), 40);
    until timestamptz := CASE WHEN p_session_pk IS NULL THEN clock_timestamp() + interval '1 day' END;
    its_pk bigint;
BEGIN
    INSERT INTO files AS old (tenant, scope, id, filename, media_type, size, data, keep_until)
    VALUES (p_tenant, p_scope, its_id, coalesce(p_filename, 'file'), p_media_type, length(p_data), p_data, until)
    ON CONFLICT ON CONSTRAINT one_file_per_content DO UPDATE SET
        keep_until = coalesce(until, old.keep_until), filename = coalesce(p_filename, old.filename),
        media_type = p_media_type
    RETURNING pk INTO its_pk;
    INSERT INTO session_files SELECT p_session_pk, its_pk WHERE p_session_pk IS NOT NULL ON CONFLICT DO NOTHING;
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'file_id', its_id, 'filename', p_filename, 'media_type', p_media_type, 'size', length(p_data)
    ));
END $$;

-- The ids of the stored files that a message, or a list of messages, names.
CREATE FUNCTION files_named(p_messages jsonb) RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
    SELECT named #>> '{}' FROM jsonb_path_query(
        p_messages, '$[*].content[*] ? (@.type == "file").file.file_id ? (@ like_regex "^file_[0-9a-f]{40}$")'
    ) named
$$;

-- Whether it is worth parsing these messages to look for files.
CREATE FUNCTION may_hold_files(p_messages json) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT strpos(p_messages::text, '"file"') > 0 OR (octet_length(p_messages::text) > 8192 AND (
        strpos(p_messages::text, '"image_url"') > 0 OR strpos(p_messages::text, '"input_audio"') > 0
    ))
$$;

CREATE FUNCTION file_refusal(t turns, p_tenant text, p_scope text) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_build_object('status', 400, 'code', 'file_not_found', 'message', format(
            'There is no file %s in this scope. An upload that no message names is deleted after a day.', named
        ))
        FROM files_named(t.input::jsonb) named
        WHERE NOT EXISTS (SELECT FROM files WHERE tenant = p_tenant AND scope = p_scope AND id = named FOR KEY SHARE)
        LIMIT 1
    );
END $$;

-- A content part as the session stores it. Data of more than 8 KiB becomes a file, and `sent_as` keeps its form.
-- features/files/forms.py does the reverse.
CREATE FUNCTION stored_part(s sessions, part jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    kind text := part ->> 'type';
    fields jsonb := part -> kind;
    data_key text := CASE kind WHEN 'image_url' THEN 'url' WHEN 'file' THEN 'file_data' WHEN 'input_audio' THEN 'data' END;
    given text := fields ->> data_key;
    its_type text;
    f record;
    content bytea;
BEGIN
    IF kind = 'file' AND given IS NULL THEN
        UPDATE files SET keep_until = NULL WHERE tenant = s.tenant AND scope = s.scope AND id = fields ->> 'file_id'
        RETURNING pk, filename, media_type, size INTO f;
        IF NOT FOUND THEN
            RETURN part;
        END IF;
        INSERT INTO session_files VALUES (s.pk, f.pk) ON CONFLICT DO NOTHING;
        IF NOT fields ? 'media_type' THEN
            fields := jsonb_build_object('filename', f.filename, 'media_type', f.media_type) || fields;
        END IF;
        RETURN part || jsonb_build_object('file', fields || jsonb_build_object('size', f.size));
    ELSIF given IS NULL OR (octet_length(given) <= 8192 AND NOT fields ? 'sent_as') THEN
        RETURN part;
    ELSIF kind = 'input_audio' THEN
        its_type := 'audio/' || left(fields ->> 'format', 100);
    ELSE
        its_type := substring(left(given, 200) FROM '^data:([^,]+);base64,');
        given := substr(given, strpos(given, ',') + 1);
    END IF;
    BEGIN
        content := CASE WHEN its_type IS NOT NULL THEN decode(given, 'base64') END;
    EXCEPTION WHEN invalid_parameter_value THEN
        content := NULL;
    END;
    RETURN CASE WHEN content IS NULL THEN part ELSE part - kind || jsonb_build_object(
        'type', 'file',
        'file', jsonb_strip_nulls(jsonb_build_object('sent_as', kind) || (fields - data_key - 'format'))
            || keep_file(s.tenant, s.scope, s.pk, content, fields ->> 'filename', its_type)
    ) END;
END $$;

-- The messages with their inline data stored as files. With p_seq, they are that turn's input, and it waits for its
-- recordings to be transcribed.
CREATE FUNCTION stored_messages(s sessions, p_messages json, p_seq integer DEFAULT NULL) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_agg(CASE WHEN message @? 'strict $.content[0]' THEN jsonb_set(message, '{content}', (
            SELECT jsonb_agg(awaiting_transcript(s, p_seq, stored_part(s, part)) ORDER BY place)
            FROM jsonb_array_elements(message -> 'content') WITH ORDINALITY parts (part, place)
        )) ELSE message END ORDER BY number)
        FROM jsonb_array_elements(p_messages::jsonb) WITH ORDINALITY given (message, number)
    );
END $$;

CREATE FUNCTION store_turns_files(t turns, s sessions) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    IF may_hold_files(t.input) THEN
        t.input := stored_messages(s, t.input, CASE WHEN t.kind = 'reply' THEN s.last_seq + 1 END);
    END IF;
    IF may_hold_files(t.options -> 'preamble') THEN
        SELECT json_object_agg(key, CASE key WHEN 'preamble' THEN stored_messages(s, value) ELSE value END)
        INTO t.options FROM json_each(t.options);
    END IF;
    RETURN t;
END $$;

-- Stores the files of messages that reach a history with no turn being submitted, as in an import.
CREATE FUNCTION store_files_of(p_session_pk bigint, p_messages json) RETURNS json LANGUAGE sql AS $$
    SELECT stored_messages(s, p_messages) FROM sessions s WHERE pk = p_session_pk
$$;

-- The effect of `turn.attach`. A replay names the file, and does not store it.
CREATE FUNCTION attach_file(t turns, s sessions, p_key text, p_change json) RETURNS turns LANGUAGE plpgsql AS $$
DECLARE
    file jsonb := p_change -> 0;
BEGIN
    IF t.options ->> 'is_replay' IS DISTINCT FROM 'true' THEN
        IF NOT file ? 'data' THEN
            RETURN t;
        END IF;
        PERFORM keep_file(s.tenant, s.scope, s.pk, decode(file ->> 'data', 'base64'), file ->> 'filename', file ->> 'media_type');
    END IF;
    file := file - 'data';
    UPDATE turns SET attachments = coalesce(attachments::jsonb, '[]') || file
    WHERE id = t.id AND NOT coalesce(attachments::jsonb, '[]') @> jsonb_build_array(file);
    SELECT attachments INTO t.attachments FROM turns WHERE id = t.id;
    -- A step keeps its effects, and must not keep a second copy of the data.
    UPDATE steps SET effects = (
        SELECT json_object_agg(key, CASE key WHEN 'file:' || p_key THEN json_build_array(file) ELSE value END)
        FROM json_each(effects)
    ) WHERE session_pk = s.pk AND root_id = t.root_id AND effects -> ('file:' || p_key) IS NOT NULL;
    RETURN t;
END $$;

-- The files that the turn before this retry had attached. A retry does not run its saved steps again, so it starts with
-- those.
CREATE FUNCTION attachments_so_far(t turns, s sessions) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT attachments FROM turns WHERE session_pk = s.pk AND root_id = t.root_id ORDER BY seq DESC LIMIT 1
    );
END $$;

-- After a redaction: the session lets go of the files that nothing in it names any more.
CREATE FUNCTION release_files(p_session_pk bigint, p_turn_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM session_files WHERE session_pk = p_session_pk) THEN
        RETURN;
    END IF;
    UPDATE turns SET attachments = NULL WHERE id = p_turn_id AND output_text IS NULL AND attachments IS NOT NULL;
    WITH named AS MATERIALIZED (
        SELECT files_named(message) AS id FROM messages WHERE session_pk = p_session_pk
        UNION SELECT files_named(input::jsonb || coalesce((options -> 'preamble')::jsonb, '[]'))
        FROM turns WHERE session_pk = p_session_pk
        UNION SELECT json_array_elements(attachments) ->> 'id' FROM turns WHERE session_pk = p_session_pk
    )
    DELETE FROM session_files WHERE session_pk = p_session_pk
        AND (SELECT id FROM files WHERE pk = file_pk) NOT IN (SELECT id FROM named);
END $$;

CALL called_from_python('keep_file', 'store_files_of');
