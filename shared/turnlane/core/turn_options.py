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
    # Of a replayed turn: what was done to the state since the turn before it. See runtime.state_changes.
    state_changes: Json
    # Of a replayed turn: when it first ran and ended. It sees the memory as it then was.
    first_ran_at: str
    first_ended_at: str
    # Of a replayed turn: the "id", "root_id" and "session_id" that it first had, and what is put before each.
    first_ids: dict[str, str]
    id_mark: str
    # Of a replayed turn: the "instructions" and "metadata" that its session then had, if they have changed since.
    session: Json
    # Of a replayed turn: the secrets that get a stand-in.
    secret_names: list[str]
    # Of a scenario's turn: it sees no stored memory.
    own_memory: bool
    # Follows the instructions of the session or of whichever agent runs the turn. With it, `instructions` is unused.
    added_instructions: str
    # Stored just before the input and shown to the engine as history, even if the turn fails.
    preamble: list[Message]
    # Stored after the input in place of the engine's reply, even if the turn fails.
    recorded_output: list[Message]
    # A retry that goes on from the end of the history: how many messages there are its input, and how many
    # after those are the calls and results that were kept.
    resumes: tuple[int, int]
    # It has no input, and answers this many inputs at the end of the history, which a pause has stored.
    answers: int
    # How many messages at the start of its input came from the turns that it interrupted.
    moved_in: int
    # A messaging platform has passed it on, so its sender cannot be asked to send it again later.
    relayed: bool
    # Its sender has named the question that it answers.
    question_id: str
    # Makes the turn a response: the request's settings, which the Responses API gives back.
    response: Json
    # The `phase` of items, by their message's index in the turn. In a message, model servers would refuse it.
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
    # It came from a chat front end, whose browser may answer the calls that it leaves open.
    chat: bool
    # Of a response whose SDK may send the request again with no idempotency key: a hash of the request.
    request: str
    # Its session is erased with the reply, so no person can take it over.
    unstored: bool
    # Of a chat completion with no session: a hash by which the next request of its conversation finds it.
    conversation: str
