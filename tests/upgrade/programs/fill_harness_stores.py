"""Stores a session in each store named on the command line, and prints them."""

import json
import sys

from turnlane.sdk import AgentHarness

stored = []
for store in sys.argv[1:]:
    context = {"max_messages": 4, "summarize_with": "rules"}
    with AgentHarness("rules", store=store, signing_keys=["harness"], context=context) as harness:
        for text in ("我叫李明", "我住在上海", "你好"):
            harness.chat("李明", text)
        harness.store.add_message("李明", "assistant", "A person.")
        harness.store.update("李明", metadata={"plan": "gold"})
        stored.append(vars(harness.store.get_or_create("李明")))
print(json.dumps(stored))
