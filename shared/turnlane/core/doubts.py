"""What a replayed turn may use, and cannot be given as it was. A doubt also covers the turns after it."""

from typing import Literal

Doubt = Literal["memory", "question", "ids", "secrets"]

# With one of these, the turn was not the recorded one, whatever its reply.
LOST: dict[Doubt, str] = {
    "memory": "The agent read a key of memory whose value at the time is no longer known.",
    "question": "The agent's question cannot be asked again as it was.",
}
# These have stand-ins. They are in doubt only if the agent has not changed, and its reply has.
REPLACED: dict[Doubt, str] = {
    "ids": "The agent has not changed, and its reply may depend on ids, which are new in a replay.",
    "secrets": "The agent has not changed, and its reply may depend on a secret, which no replay has.",
}
