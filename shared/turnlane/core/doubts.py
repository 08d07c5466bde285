"""Reasons to doubt a replayed turn: it used something that could not be given to it as it first was.

A doubt also covers the turns after it.
"""

from typing import Literal

Doubt = Literal["memory", "question", "ids", "secrets"]

# A turn with one of these doubts did not run as the recorded one did, whatever its reply.
LOST: dict[Doubt, str] = {
    "memory": "The agent read a key of memory whose value at the time is no longer known.",
    "question": "The agent's question cannot be asked again as it was.",
}
# Ids and secrets are replaced by stand-ins. That is a doubt only if the agent has not changed, and its reply has.
REPLACED: dict[Doubt, str] = {
    "ids": "The agent has not changed, and its reply may depend on ids, which are new in a replay.",
    "secrets": "The agent has not changed, and its reply may depend on a secret, which no replay has.",
}
