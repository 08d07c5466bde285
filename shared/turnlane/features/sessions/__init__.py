"""Sessions as a whole: read, change, fork, erase, verify, import and export."""

from turnlane.features.sessions.changing import patch, update_session
from turnlane.features.sessions.erasing import erase_expired, erase_scope, erase_session
from turnlane.features.sessions.exporting import (
    Selection,
    describe_selection,
    export_page,
    hold_sessions,
    load_sessions,
    select_session_pks,
)
from turnlane.features.sessions.forking import fork, fork_session
from turnlane.features.sessions.importing import import_conversation
from turnlane.features.sessions.integrity import Checked, note_signing, sign_sessions, verify_sessions
from turnlane.features.sessions.reading import (
    list_messages,
    list_turns,
    list_turns_by_status,
    read_session,
    session_json,
)
from turnlane.features.sessions.redaction import delete_message, redact_message, redact_turn
from turnlane.features.sessions.scopes import list_scopes
