"""The exports in which one record is one conversation. Each is rewritten with the usual names."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.transcripts.exports import abcd, intercom, open_assistant
from turnlane.transcripts.names import ReadOptions

Rewrite = Callable[[Json, ReadOptions, Counter[str]], Json]


def rewriter_of(record: Any, options: ReadOptions) -> Rewrite | None:
    match record:
        case {"message_tree_id": _, "prompt": {"role": _, "text": _}}:
            return open_assistant.rewritten
        case {"conversation_parts": {"conversation_parts": list()}}:
            return intercom.rewritten
        case {"convo_id": _, "original": list(), "delexed": list()} if options.messages_field != "delexed":
            return abcd.rewritten
    return None
