"""Every feature stores the same word. After an erasure it must be nowhere."""

import pytest
import redis

from tests.support.api import ok, path, unique
from tests.support.model_server import delta, events, hang
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

# Proof that each feature was reached, and that the search would find what it leaves.
HOLDERS = {"sessions", "turns", "messages", "steps", "idempotency_keys", "approvals", "schedules", "memory"}
HOLDERS |= {"deliveries", "chat_messages", "message_words", "replay_conversations", "replay_turns"}
HOLDERS |= {"inbox_items", "input_words"}
HOLDERS |= {"files"}


def tables_with(stack, word):
    """Also as the hex in which bytes are shown."""
    tables = stack.sql("SELECT schemaname, tablename FROM pg_tables WHERE schemaname LIKE 'turnlane%'")
    probes = [
        f"""(SELECT '{name}' FROM {schema}."{name}" one WHERE one::text ~* %(word)s LIMIT 1)"""
        for schema, name in tables
    ]
    return {name for (name,) in stack.sql(" UNION ".join(probes), {"word": f"{word}|{word.encode().hex()}"})}


def redis_keys_with(stack, word):
    with redis.Redis.from_url(stack.redis_url) as server:
        readers = {
            b"string": server.get,
            b"hash": server.hgetall,
            b"set": server.smembers,
            b"stream": server.xrange,
            b"list": lambda key: server.lrange(key, 0, -1),
            b"zset": lambda key: server.zrange(key, 0, -1),
            b"none": lambda key: None,
        }
        return [key for key in server.scan_iter() if word in repr((key, readers[server.type(key)](key)))]


def said(text):
    return {"role": "user", "content": text}


def use_every_feature(shop, word, callback_url):
    http, client = shop.http, shop.client
    client.rollouts.start("shop", to="shop-v2", percent=100)
    first = shop.say(word, key=word, metadata={word: word}, callback_url=f"{callback_url}?{word}")
    client.turns.feedback(first["id"], "down", word)
    shop.patch(shop.id, state={word: word}, metadata={word: word}, instructions=word)
    shop.say(f"{word} edited", replaces=shop.say(f"{word} draft")["id"])
    shop.say([said([client.files.upload(word.encode(), word, "text/plain").part])])
    assert shop.say(f"fail {word}")["status"] == "failed"

    (approval,) = shop.say(shop.order("refund", order=word))["approvals"]
    assert shop.outcome(approval, reason=word, decided_by=word)["output_text"] == f"refunded {word}"
    shop.say(shop.order("remember", key=word, value=word))
    shop.event(word)
    ok(shop.schedule(word, key=word, cron="0 9 1 1 *", metadata={word: word}))
    shop.reply(shop.id, word)

    chat = {
        "id": shop.id,
        "messages": [{"id": word, "role": "user", "parts": [{"type": "text", "text": word}]}],
    }
    run = {
        "threadId": shop.id,
        "runId": word,
        "messages": [said(word) | {"id": f"{word}2"}],
        "state": {word: word},
    }
    completion = {"model": "shop", "messages": [{"role": "system", "content": word}, said(word)]}
    for route, body in (("ai-sdk/chat", chat), ("ag-ui", run), ("chat/completions", completion)):
        assert word in http.post(f"/v1/{route}", json=body, headers={"Turnlane-Session": shop.id}).text
    ok(http.post("/v1/chat/completions", json=completion))
    ok(http.post("/v1/responses", json={"model": "shop", "conversation": shop.id, "input": word}))
    assert shop.say(shop.order("book", order=word))["approvals"]
    assert shop.say(f"fail {word} again")["status"] == "failed"
    assert shop.say(shop.order("hand_over", reason=word))["handover"]
    client.inbox.assign(next(client.inbox.list(kind="failed_turn")), word)

    asked = {"agent": "shop-v2", "sessions": {}, "tools": "live", "judge": "toolless"}
    replay = ok(http.post("/v1/replays", json=asked))
    wait_until(lambda: ok(http.get(f"/v1/replays/{replay['id']}"))["status"] == "completed")
    assert word in ok(http.get(path(shop.id, "/scenario")))["yaml"]
    wait_until(lambda: list(client.sessions.search(f"{word} again")))
    client.sessions.resume(shop.id)


@pytest.mark.slow
def test_nothing_is_left_of_a_session_that_used_every_feature(shop):
    stack, word = shop.stack, unique("word").replace("-", "")
    with Receiver() as receiver:
        use_every_feature(shop, word, receiver.url)
    stack.model.on(f"{word} live", events(delta(content=word), hang()))
    shop.submit(shop.id, f"{word} live")
    wait_until(lambda: redis_keys_with(stack, word))
    assert word not in stack.logs()
    assert tables_with(stack, word) >= HOLDERS

    ok(shop.http.delete(path(shop.id)))
    assert tables_with(stack, word) == {"memory"}
    wait_until(lambda: not redis_keys_with(stack, word))

    ok(shop.http.post("/v1/import", json={"conversations": [{"id": word, "messages": [said(word)]}]}))
    ok(shop.http.post(path(word, "/fork"), json={}))
    response = ok(shop.http.post("/v1/responses", json={"model": "shop", "input": word}))
    for _ in range(2):
        body = {"model": "shop", "input": word, "previous_response_id": response["id"]}
        ok(shop.http.post("/v1/responses", json=body))
    ok(shop.http.delete("/v1/scope"))
    # The word is also a session's id, which the audit trail keeps.
    assert tables_with(stack, word) == {"audit"}
    assert stack.sql("SELECT DISTINCT session_id FROM audit WHERE audit::text LIKE %s", [f"%{word}%"]) == [
        (word,)
    ]
    wait_until(lambda: not redis_keys_with(stack, word))
    assert not list(shop.client.usage(group_by=["scope"]))
    assert sum(row.turns for row in shop.client.scoped("[erased]").usage()) > 10
