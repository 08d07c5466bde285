-- What the features do when something happens in the queue. It calls these, and knows nothing else of them.

-- In the transaction that ends the turn. `turn` is its public form.
CREATE FUNCTION on_turn_ended(t turns, s sessions, turn text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turn_log VALUES (
        t.finished_at, coalesce(t.agent, ''), t.status, t.attempts,
        extract(epoch FROM coalesce(t.started_at, t.finished_at) - t.created_at),
        extract(epoch FROM t.finished_at - t.created_at), 0, 0
    );
    IF t.usage IS NOT NULL THEN
        PERFORM on_tokens_spent(t, NULL);
    END IF;
    IF t.callback_url IS NOT NULL THEN
        PERFORM owe_callback(
            s.pk, 'dlv_' || substr(t.id, 6), t.id, t.callback_url, 'turn.' || t.status, t.finished_at, turn, t.seq
        );
    END IF;
END $$;

-- Once for each model call: for all of a turn's when it ends, and by their ids for any that are saved later.
CREATE FUNCTION on_tokens_spent(t turns, p_step_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO token_log
    SELECT agent, t.status, sum((usage ->> 'input_tokens')::bigint), sum((usage ->> 'output_tokens')::bigint)
    FROM steps
    WHERE session_pk = t.session_pk AND root_id = t.root_id AND turn_id = t.id AND usage IS NOT NULL
        AND (p_step_ids IS NULL OR id = ANY (p_step_ids))
    GROUP BY agent;
END $$;

-- Text has been taken out of a finished turn. A feature that keeps a copy of a turn's text erases it here.
-- Erasing a whole session needs no hook: every such table has a foreign key that cascades.
CREATE FUNCTION on_turn_redacted(p_turn_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE deliveries d SET body = callback_body(d.type, t.finished_at, short_turn_json(t, s))
    FROM turns t JOIN sessions s ON s.pk = t.session_pk WHERE t.id = p_turn_id AND d.turn_id = p_turn_id;
END $$;

-- Which of a worker's loops have work. Each sweep asks.
CREATE FUNCTION loops_with_work() RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN json_build_object(
        'replays', EXISTS (SELECT FROM replays WHERE status IN ('running', 'cancelling')),
        'callbacks', EXISTS (SELECT FROM deliveries WHERE due_at IS NOT NULL)
    );
END $$;

CALL called_from_python('on_turn_redacted');
