"""A replay's results, compared as they are read: by the page, as totals, or as a report."""

from collections.abc import Iterator

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.pages import as_list
from turnlane.core.turn import Usage
from turnlane.db.paging import MAX_PAGE_BYTES
from turnlane.db.revision import SCHEMA
from turnlane.features.replays.stored import ReplayRow, get_replay, id_mark, read_replay
from turnlane.queue.backend import Backend
from turnlane.transcripts.comparing.baseline import Baseline
from turnlane.transcripts.comparing.judging import with_verdict
from turnlane.transcripts.comparing.report.page import Heading, HtmlReport
from turnlane.transcripts.comparing.result_files import csv_header, csv_line, jsonl_line
from turnlane.transcripts.comparing.results import turn_result
from turnlane.transcripts.comparing.summary import Summary

# Pages are small, because comparing one holds up a web process's other requests.
_PAGE = 200
# Each row has the size of those before it, and one more is read to tell whether there are more.
_RESULTS = sa.text(f"""
    SELECT * FROM (
        SELECT *, sum(size) OVER page - size AS size_before, lag(size, 1, 0) OVER page AS size_of_last FROM (
            SELECT *, octet_length(concat(input, recorded, output, test)) AS size
            FROM {SCHEMA}.replay_results(:replay_pk, :position, :turn, :limit)
        ) sized WINDOW page AS (ORDER BY place, number ROWS UNBOUNDED PRECEDING)
    ) summed WHERE size_before - size_of_last <= {MAX_PAGE_BYTES} ORDER BY place, number
""")


def results_page(backend: Backend, replay: ReplayRow, after: str | None, limit: int) -> Json:
    with backend.db.connect() as db:
        return read_results(db, replay, after, limit)


def place_of(result_id: str) -> tuple[int, int]:
    """Split a result's id, which is its conversation's place in the replay, a dot, and its turn."""
    position, turn = result_id.split(".")
    return int(position), int(turn)


def read_results(db: sa.Connection, replay: ReplayRow, after: str | None, limit: int) -> Json:
    position, turn = place_of(after or "0.0")
    rows = db.execute(
        _RESULTS, {"replay_pk": replay.pk, "position": position, "turn": turn, "limit": limit + 1}
    ).all()
    limit = min(limit, sum(row.size_before <= MAX_PAGE_BYTES for row in rows))
    results = [
        {"id": f"{row.place}.{row.number}"}
        | turn_result(
            conversation=row.conversation,
            turn=row.number,
            input=row.input,
            recorded=row.recorded,
            output=_unmarked(replay, row.output or []),
            status=row.status or ("cancelled" if replay.finished_at else "queued"),
            latency_ms=row.latency_ms,
            usage=row.usage and Usage(**row.usage).model_dump(),
            error=row.error,
            test=row.test,
            # A file does not have its agent's acts.
            acts=None
            if row.recorded_acts is None
            else (row.recorded_acts, _unmarked(replay, row.acts or [])),
            doubts=row.doubts,
            is_same_agent=row.agent_version == row.recorded_version,
        )
        | {"served_by": row.served_by, "agent_version": row.agent_version, "cost": row.cost}
        for row in rows[:limit]
    ]
    if replay.judge:
        results = [
            with_verdict(
                result, row.judged_by or replay.judge, row.verdict or "The judge has not been asked."
            )
            if result["equal"] is False
            else result
            for result, row in zip(results, rows, strict=False)
        ]
    return as_list(results, has_more=len(rows) > limit)


def _unmarked(replay: ReplayRow, items: list[Json]) -> list[Json]:
    return jsonio.parse(jsonio.dumps(items).replace(id_mark(replay), "")) if replay.sessions else items


class Results:
    """All of a replay's results. Both ids are looked up at once, so a wrong one fails before any output."""

    def __init__(self, backend: Backend, owner: Owner, replay_id: str, baseline_id: str | None) -> None:
        self._backend = backend
        self.replay = get_replay(backend, owner, replay_id)
        self._baseline = get_replay(backend, owner, baseline_id) if baseline_id else None

    def __iter__(self) -> Iterator[Json]:
        if self._baseline is None:
            yield from self._of(self.replay)
            return
        with Baseline(self._of(self._baseline)) as baseline:
            yield from map(baseline.applied_to, self._of(self.replay))

    def summary(self) -> Json:
        summary = Summary(self.replay.prices)
        for result in self:
            summary.add(result)
        return summary.to_dict()

    def jsonl(self) -> Iterator[str]:
        return map(jsonl_line, self)

    def csv(self) -> Iterator[str]:
        yield csv_header()
        yield from map(csv_line, self)

    def html(self) -> Iterator[str]:
        summary = Summary(self.replay.prices)
        heading = Heading(
            replay=read_replay(self._backend, Owner(self.replay.tenant, self.replay.scope), self.replay.id),
            baseline=self._baseline.id if self._baseline else None,
            judge=None if self._baseline else self.replay.judge,
        )
        with HtmlReport() as report:
            for result in self:
                summary.add(result)
                report.add(result)
            yield from report.render(heading, summary.to_dict())

    def _of(self, replay: ReplayRow) -> Iterator[Json]:
        page: Json = {"last_id": None, "has_more": True}
        while page["has_more"]:
            page = results_page(self._backend, replay, page["last_id"], _PAGE)
            yield from page["data"]
