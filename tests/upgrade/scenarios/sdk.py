"""Programs written with the old release's SDK."""

import json

from tests.support.waiting import wait_until
from tests.upgrade.site import Stage
from turnlane.sdk import AgentHarness


def the_old_client_works_with_the_new_server(site):
    yield Stage.NEW
    receiver = site.receiver()
    turn_id = site.run_with_old_sdk("use_client.py", site.stack.url, site.scope, receiver.url)

    [callback] = wait_until(receiver.accepted)
    secret = site.cli("keys", "secret")
    read = site.run_with_old_sdk(
        "read_callback.py", callback.body.decode(), json.dumps(callback.headers), secret
    )
    assert read == [callback.id, "turn.completed", turn_id, "0: hello"]


def the_old_harness_stores_open_verify_and_go_on(site):
    stack = site.stack
    stores = [
        f"json:///{stack.folder}/chat.json",
        f"sqlite:///{stack.folder}/chat.db",
        stack.redis.new_database(),
        stack.postgres.new_database(),
    ]
    stored = site.run_with_old_sdk("fill_harness_stores.py", *stores)

    yield Stage.NEW
    for store, then in zip(stores, stored, strict=True):
        with AgentHarness("rules", store=store, signing_keys=["harness"]) as harness:
            [session] = harness.store.list_sessions()
            assert {name: getattr(session, name) for name in then} == then
            assert harness.chat("李明", "你还记得我吗？") == "李明，我在听，请继续说。"
            harness.store.verify("李明")
