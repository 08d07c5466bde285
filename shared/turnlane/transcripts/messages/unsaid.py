"""Whole messages on the assistant's side that are marked as not meant for the user."""

from turnlane.core.jsonio import Json
from turnlane.transcripts.fields import key_of
from turnlane.transcripts.messages.doubts import KIND_FIELDS
from turnlane.transcripts.names import fold
from turnlane.transcripts.problems import PRIVATE_NOTES, REASONING

_THOUGHTS = "isthought=true thought=true channel=analysis type=reasoning type=thinking type=thought"
_PRIVATE = "private=true isprivate=true public=false ispublic=false internal=true isinternal=true"
_PRIVATE += (
    " isnote=true isprivatenote=true isinternalnote=true whisper=true iswhisper=true visibletocustomer=false"
)
_PRIVATE_KINDS = "note notes private internal privatenote internalnote internalcomment whisper agents staff"
_PRIVATE += "".join(f" {field}={kind}" for field in KIND_FIELDS for kind in _PRIVATE_KINDS.split())
_NOTES = dict.fromkeys(_THOUGHTS.split(), REASONING)
_NOTES |= dict.fromkeys(_PRIVATE.split(), PRIVATE_NOTES)
_NOTES["issystem=true"] = "a program's own notices, marked is_system, were left out"
_FIELDS = {mark.partition("=")[0] for mark in _NOTES}


def unsaid_marks(item: Json) -> dict[str, str]:
    """Each such mark that a message has, with its note.

    A message with a tool call has none, since the call was made all the same.
    """
    marks = [
        f"{fold(key)}={fold(str(value))}"
        for key, value in item.items()
        if fold(key) in _FIELDS and isinstance(value, str | bool)
    ]
    found = {mark: _NOTES[mark] for mark in marks if mark in _NOTES}
    return {} if found and key_of(item, "toolcalls functioncall") else found
