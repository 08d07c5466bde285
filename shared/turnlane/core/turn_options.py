"""What a turn can carry besides its input. The Responses API and replays set these."""

from typing import Any, TypedDict

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message


class TurnOptions(TypedDict, total=False):
    # These six reach the engine: see `AttemptInput`.
    instructions: str
    params: Json
    client_tools: list[Json]
    recorded_tools: list[Json]
    stand_ins: list[Json]
    is_replay: bool
    # For a replayed turn: the changes to the state since the turn before it. See runtime/state_changes.py.
    state_changes: Json
    # For a replayed turn: when the original started and ended. The replay sees the memory as it was then.
    first_ran_at: str
    first_ended_at: str
    # For a replayed turn: the original's "id", "root_id" and "session_id", and the prefix that each is given when the
    # agent's code reads it.
    first_ids: dict[str, str]
    id_mark: str
    # For a replayed turn: the "instructions" and "metadata" that its session had then, if they have changed since.
    session: Json
    # For a replayed turn: the names of the secrets that get a stand-in.
    secret_names: list[str]
    # Set for a scenario's turn, which sees none of the stored memory.
    own_memory: bool
    # Added after the instructions of the session, or of whichever agent runs the turn. If this is set, `instructions`
    # is not used.
    added_instructions: str
    # Stored just before the input and shown to the engine as history, even if the turn fails.
    preamble: list[Message]
    # Stored after the input in place of the engine's reply, even if the turn fails.
    recorded_output: list[Message]
    # For a retry that goes on from the end of the history: how many messages there are its input, and how many after
    # those are the calls and results that were kept.
    resumes: tuple[int, int]
    # For a turn with no input of its own: it answers this many inputs at the end of the history, which were stored
    # during a pause.
    answers: int
    # How many messages at the start of its input came from the turns that it interrupted.
    moved_in: int
    # The input came through a messaging platform, so its sender cannot be asked to send it again later.
    relayed: bool
    # The question that the input answers, if its sender has named one.
    question_id: str
    # Makes the turn a response: the request's settings, which the Responses API gives back.
    response: Json
    # The `phase` of Responses API items, by their message's index in the turn. It is kept out of the messages, where
    # model servers would refuse it.
    phases: dict[str, str]
    # The fields of the `Decision` that the turn carries out.
    decision: Json
    # The fields of the `TaskResult` that the turn is given.
    task: Json
    # The answer to the session's open question, as a list of that one value.
    resume: list[Any]
    # A schedule's turn that is skipped if the user writes while it is queued.
    unless_user_writes: bool
    # An append that is a person's reply: its text is also the turn's `output_text`.
    as_reply: bool
    # The turn came from a chat front end, whose browser may answer the calls that it leaves open.
    chat: bool
    # A hash of a response's request, by which it is known if an SDK sends it again with no idempotency key.
    request: str
    # The session is erased once the reply is given, so no person can take it over.
    unstored: bool
    # For a chat completion with no session: a hash by which the next request of its conversation finds it.
    conversation: str
