"""Routes for replays."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from flask import Response

from turnlane.api.audit import NO_TEXT, audited, audited_read, not_audited
from turnlane.api.caller import caller
from turnlane.api.connection import downloaded
from turnlane.api.inputs import Routes, idempotency_key
from turnlane.api.requests import checked_callback_url
from turnlane.api.responses import json_response
from turnlane.api.shapes import Deleted, list_of
from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.features.replays import drafts, running, stored
from turnlane.features.replays import shapes as shapes
from turnlane.features.replays.results import Results, results_page
from turnlane.features.replays.scenarios import scenario_of_session
from turnlane.features.replays.stored import Replay, ReplayRow
from turnlane.features.transfers.shapes import read_conversations
from turnlane.queue.idempotency import fingerprint
from turnlane.transcripts.comparing.report.page import CONTENT_SECURITY_POLICY

routes = Routes("replays", __name__, url_prefix="/v1")

_REPORT_TYPES = {"html": "text/html", "csv": "text/csv", "jsonl": "application/jsonl"}
_REPORT_RESPONSES: Any = {
    200: {"description": "Success.", "content": {kind: {} for kind in _REPORT_TYPES.values()}}
}


@routes.post("/replays")
@routes.body(shapes.NewReplay)
@routes.returns(Replay, 201)
@audited("replay.created")
def create_replay(body: shapes.NewReplay) -> Response:
    """Run the given conversations, stored sessions or scenarios against an agent."""
    if not body.start <= sum(map(bool, (body.conversations, body.sessions, body.scenarios))) <= 1:
        raise InvalidRequest("Send one of conversations, sessions and scenarios.", param="conversations")
    backend, conversations = state().backend, read_conversations(body.conversations or [])

    def fill(replay: ReplayRow) -> None:
        if body.sessions:
            drafts.add_sessions(backend, replay, body.sessions.selection, body.sessions.sample)
        drafts.add_conversations(backend, replay, conversations)
        drafts.add_scenarios(backend, replay, body.scenarios, body.repeat)

    fields = columns_of(body) | {"metadata": body.metadata, "sample_of": body.sample_of}
    if body.sessions and body.name is None:
        fields["name"] = (
            f"Sessions of {body.sessions.agent[:200]}" if body.sessions.agent else "Stored sessions"
        )
    if key := idempotency_key():
        fields |= {
            "idempotency_key": key,
            "fingerprint": fingerprint(body.as_fingerprinted()),
        }
    return created(drafts.create_replay(backend, caller().owner, fields, fill, start=body.start))


@routes.post("/replays/<replay_id>/conversations")
@routes.body(shapes.MoreConversations)
@routes.returns(Replay)
@not_audited("The replay's creation has an entry.")
def add_replay_conversations(replay_id: str, body: shapes.MoreConversations) -> Response:
    """Add conversations or scenarios to a draft. Safe to repeat."""
    if (body.conversations is not None) == bool(body.scenarios):
        raise InvalidRequest("Send either conversations or scenarios.", param="conversations")
    backend, replay = state().backend, _replay(replay_id)
    drafts.add_conversations(backend, replay, read_conversations(body.conversations or []), body.offset)
    drafts.add_scenarios(backend, replay, body.scenarios, body.repeat, body.offset)
    return json_response(stored.read_replay(backend, caller().owner, replay_id))


@routes.post("/replays/<replay_id>/start")
@routes.returns(Replay)
@audited("replay.started")
def start_replay(replay_id: str) -> Response:
    """Start a draft. Safe to repeat."""
    return json_response(running.start_replay(state().backend, caller().owner, replay_id))


@routes.post("/replays/<replay_id>/cancel")
@routes.returns(Replay)
@audited("replay.cancelled")
def cancel_replay(replay_id: str) -> Response:
    """Stop a replay. Its finished turns are kept."""
    return json_response(running.cancel_replay(state().backend, caller().owner, replay_id))


@routes.post("/replays/<replay_id>/retry")
@routes.body(shapes.RetryReplay)
@routes.returns(Replay)
@audited("replay.retried")
def retry_replay(replay_id: str, body: shapes.RetryReplay) -> Response:
    """Run an ended replay's failed and unfinished turns. A limit that is not given stays as it was."""
    limits = body.model_dump(exclude_unset=True)
    return json_response(running.retry_replay(state().backend, caller().owner, replay_id, limits))


@routes.post("/replays/<replay_id>/judge")
@routes.body(shapes.Judge)
@routes.returns(Replay)
@audited("replay.judged")
def judge_replay(replay_id: str, body: shapes.Judge) -> Response:
    """Have an agent judge the changed replies. The replay runs until that is done. Safe to repeat."""
    backend, owner = state().backend, caller().owner
    drafts.check_judge(backend.config, owner.tenant, body.judge)
    return json_response(running.judge_replay(backend, owner, replay_id, body.judge))


@routes.get("/replays")
@routes.query(shapes.ReplayPage)
@routes.returns(list_of(Replay))
@not_audited(NO_TEXT)
def list_replays(query: shapes.ReplayPage) -> Response:
    """List the replays of this scope or of all, newest first."""
    return json_response(stored.list_replays(state().backend, query.scopes(caller().owner), query.page))


@routes.get("/replays/<replay_id>")
@routes.returns(Replay)
@not_audited(NO_TEXT)
def get_replay(replay_id: str) -> Response:
    """Read a replay and its progress."""
    return json_response(stored.read_replay(state().backend, caller().owner, replay_id))


@routes.delete("/replays/<replay_id>")
@routes.returns(Deleted)
@audited("replay.erased")
def erase_replay(replay_id: str) -> Response:
    """Stop a replay, and erase its conversations and results."""
    running.erase_replay(state().backend, caller().owner, replay_id)
    return json_response({"id": replay_id, "object": "replay", "deleted": True})


@routes.get("/replays/<replay_id>/results")
@routes.query(shapes.ResultPage)
@routes.returns(list_of(shapes.ReplayResult))
@audited_read("replay.read")
def list_replay_results(replay_id: str, query: shapes.ResultPage) -> Response:
    """List a replay's turns in file order, each compared with its recording."""
    return json_response(results_page(state().backend, _replay(replay_id), query.after, query.limit))


@routes.get("/replays/<replay_id>/summary")
@routes.query(shapes.Comparison)
@routes.returns(shapes.ReplaySummary)
@not_audited(NO_TEXT)
def get_replay_summary(replay_id: str, query: shapes.Comparison) -> Response:
    """Total a replay's results."""
    return json_response(Results(state().backend, caller().owner, replay_id, query.baseline).summary())


@routes.get("/replays/<replay_id>/report")
@routes.query(shapes.ReportQuery)
@routes.doc(responses=_REPORT_RESPONSES)
@audited_read("replay.read")
def get_replay_report(replay_id: str, query: shapes.ReportQuery) -> Response:
    """Download a replay's results as one HTML page, CSV or JSONL."""
    results = Results(state().backend, caller().owner, replay_id, query.baseline)
    headers = {
        "Content-Security-Policy": CONTENT_SECURITY_POLICY,
        "Content-Disposition": f'inline; filename="{replay_id}.{query.format}"',
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    content_type = f"{_REPORT_TYPES[query.format]}; charset=utf-8"
    return Response(
        downloaded(_in_chunks(getattr(results, query.format)())), headers=headers, content_type=content_type
    )


@routes.get("/sessions/<session_id>/scenario")
@routes.returns(shapes.WrittenScenario)
@audited_read("session.exported")
def get_session_as_scenario(session_id: str) -> Response:
    """Write a session as a scenario to edit, in YAML."""
    text = scenario_of_session(state().backend, caller().owner.session(session_id))
    return json_response({"object": "scenario", "session_id": session_id, "yaml": text})


def columns_of(settings: shapes.ReplaySettings) -> Json:
    checked_callback_url(settings.callback_url)
    return settings.model_dump(include=shapes.ReplaySettings.model_fields.keys() - {"start"})


def _replay(replay_id: str) -> ReplayRow:
    return stored.get_replay(state().backend, caller().owner, replay_id)


def created(replay: Json) -> Response:
    response = json_response(replay, 201)
    response.headers["Location"] = f"/v1/replays/{replay['id']}"
    return response


def _in_chunks(pieces: Iterator[str]) -> Iterator[str]:
    while chunk := list(islice(pieces, 500)):
        yield "".join(chunk)
        let_others_run()


def let_others_run() -> None:
    """Pause for a moment. Under gevent, work that never waits holds up every other request of this process."""
    time.sleep(0.001)
