"""Recorded conversations run against an agent, on the queue at a lower priority."""

from turnlane.features.replays.drafts import add_conversations, add_sessions, check_judge, create_replay
from turnlane.features.replays.results import Results, results_page
from turnlane.features.replays.running import (
    active_replay_pks,
    advance_replay,
    cancel_replay,
    erase_replay,
    judge_replay,
    retry_replay,
    start_replay,
)
from turnlane.features.replays.stored import (
    Replay,
    ReplayRow,
    get_replay,
    list_replays,
    owner_of_replay,
    read_replay,
)
