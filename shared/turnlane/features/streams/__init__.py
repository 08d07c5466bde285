"""Clients that wait: long polls, a turn's stream and a session's stream."""

from turnlane.features.streams.session_changes import cursor_after
from turnlane.features.streams.session_cursor import SessionCursor, SessionEvent
from turnlane.features.streams.session_stream import follow_session
from turnlane.features.streams.text_cursor import TextCursor, TurnEvent
from turnlane.features.streams.turn_stream import follow_turn
from turnlane.features.streams.waiting import submit_and_wait, wait_for_turn
from turnlane.features.streams.watching import Watcher
