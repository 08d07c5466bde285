-- A part of an input that is not ready has the field `pending`, whose value is the key of the job that replaces it.

-- p_seq is by default the locked session's last turn.
CREATE FUNCTION await_part(p_session_pk bigint, p_kind text, p_key text, p_about json, p_seq integer DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pending_parts (session_pk, key, kind, seq, about)
    SELECT pk, p_key, p_kind, coalesce(p_seq, last_seq), p_about FROM sessions WHERE pk = p_session_pk;
    -- Each session is a target of its own, so that one customer's album does not delay another's photo.
    PERFORM put_job(p_session_pk, p_kind, p_key, clock_timestamp(), p_session_pk);
END $$;

-- The part as it is, or marked as pending if it is a recording. Only a worker knows whether the agent transcribes.
CREATE FUNCTION awaiting_transcript(s sessions, p_seq integer, part jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    its_key text;
BEGIN
    IF p_seq IS NOT NULL AND part #>> '{file,media_type}' LIKE 'audio/%' AND part #> '{file,transcribed}' IS NULL
        AND part #> '{file,file_id}' IS NOT NULL AND NOT part ? 'pending'
    THEN
        its_key := 'part_' || replace(gen_random_uuid()::text, '-', '');
        PERFORM await_part(s.pk, 'transcribe', its_key, part::json, p_seq);
        RETURN part || jsonb_build_object('pending', its_key);
    END IF;
    RETURN part;
END $$;

-- Holds back a turn that has such a part, or that a later one with such a part may be merged with.
CREATE FUNCTION wait_for_parts(t turns, s sessions) RETURNS turns LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM pending_parts WHERE session_pk = s.pk AND (seq <= t.seq OR t.on_busy = 'merge')) THEN
        -- `fill_part` ends the wait.
        UPDATE turns SET not_before = clock_timestamp() + interval '10 minutes', waiting_for = 'file'
        WHERE id = t.id RETURNING * INTO t;
        PERFORM release_session(s.pk, s.head_seq);
    END IF;
    RETURN t;
END $$;

CREATE FUNCTION part_to_prepare(j jobs) RETURNS json LANGUAGE sql AS $$
    SELECT json_build_object(
        'about', p.about, 'seq', p.seq, 'failures', p.failures, 'scope', s.scope, 'agent', t.agent
    )
    FROM pending_parts p JOIN sessions s ON s.pk = p.session_pk JOIN turns t USING (session_pk, seq)
    WHERE p.session_pk = j.session_pk AND p.key = j.key
$$;

-- Puts p_parts in the pending part's place, also in the copies that an interrupt, an edit or a retry has made.
-- Returns whether the locked session needs a wake-up.
CREATE FUNCTION fill_part(p_session_pk bigint, p_key text, p_parts jsonb, p_is_final boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    s sessions := (SELECT sessions FROM sessions WHERE pk = p_session_pk);
    its_seq integer;
BEGIN
    DELETE FROM pending_parts WHERE session_pk = s.pk AND key = p_key RETURNING seq INTO its_seq;
    IF NOT p_is_final THEN
        SELECT jsonb_agg(awaiting_transcript(s, its_seq, part)) INTO p_parts FROM jsonb_array_elements(p_parts) part;
    END IF;
    UPDATE turns SET input = (
        SELECT json_agg(CASE WHEN message @? 'strict $.content[0]' THEN jsonb_set(message, '{content}', (
            SELECT jsonb_agg(new ORDER BY place, rank)
            FROM jsonb_array_elements(message -> 'content') WITH ORDINALITY parts (part, place), jsonb_array_elements(
                CASE WHEN part ->> 'pending' = p_key THEN p_parts ELSE jsonb_build_array(part) END
            ) WITH ORDINALITY filled (new, rank)
        )) ELSE message END ORDER BY number)
        FROM jsonb_array_elements(input::jsonb) WITH ORDINALITY given (message, number)
    ) WHERE session_pk = s.pk AND seq >= its_seq AND strpos(input::text, p_key) > 0;
    UPDATE turns SET not_before = NULL, waiting_for = NULL
    WHERE session_pk = s.pk AND seq >= s.head_seq AND finished_at IS NULL AND waiting_for = 'file';
    IF FOUND THEN
        PERFORM release_session(s.pk, s.head_seq);
        RETURN true;
    END IF;
    RETURN false;
END $$;

CREATE FUNCTION retry_part(p_job_pk bigint, p_fence integer, p_session_pk bigint, p_key text, p_seconds double precision)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    its_kind text;
BEGIN
    IF take_job(p_job_pk, p_fence, p_wait => true) THEN
        UPDATE pending_parts SET failures = failures + 1 WHERE session_pk = p_session_pk AND key = p_key
        RETURNING kind INTO its_kind;
        PERFORM put_job(p_session_pk, its_kind, p_key, clock_timestamp() + make_interval(secs => p_seconds), p_session_pk);
    END IF;
END $$;

CALL called_from_python('await_part', 'fill_part', 'retry_part');
