"""The Action-Based Conversations Dataset, which has each conversation twice: as written, and with values masked."""

from collections import Counter

from turnlane.core.jsonio import Json
from turnlane.transcripts.fields import leave_out
from turnlane.transcripts.names import ReadOptions


def rewritten(record: Json, options: ReadOptions, notes: Counter[str]) -> Json:
    """Rewrite a record with the usual names, and without its `action` lines.

    Those say which button the agent pressed, and the customer never saw them.
    """
    rest = dict(record)
    leave_out({"delexed": rest.pop("delexed")}, notes)
    said = []
    for item in rest.pop("original"):
        if isinstance(item, list) and item[:1] == ["action"] and "action" not in options.roles:
            notes["lines that describe an agent's action were left out"] += 1
        else:
            said.append(item)
    return rest | {"messages": said}
