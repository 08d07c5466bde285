"""Prometheus metrics. They are read from PostgreSQL, so no process's restart or absence skews them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from turnlane.core.jsonio import Json
from turnlane.features.inbox.reading import longest_wait
from turnlane.features.status.reading import DURATION_BUCKETS, installation_status, totals
from turnlane.features.usage.reading import usage_ever
from turnlane.queue.backend import Backend

_COUNTERS = (
    ("turns", "turns", "Turns that have ended."),
    ("attempts", "attempts", "Attempts made by turns that have ended."),
    ("turn_wait_seconds", "wait_seconds", "Time that ended turns waited for their first attempt."),
    ("input_tokens", "input_tokens", "Tokens sent to models."),
    ("output_tokens", "output_tokens", "Tokens written by models."),
)


class Metrics(Collector):
    def __init__(self, backend: Backend) -> None:
        self._db = backend.db

    def collect(self) -> list[Metric]:
        with self._db.connect() as db:
            now, ended = installation_status(db), totals(db)
            spent = usage_ever(db)
            now["longest_wait"] = longest_wait(db)
        return [*_gauges(now), *_counters(ended, spent), *_spending(spent), _durations(ended)]


def _gauges(now: Json) -> Iterator[Metric]:
    backlog, workers = now["backlog"], [worker for worker in now["workers"] if not worker["draining"]]
    busy = sum(worker["busy_slots"] for worker in now["workers"])
    for name, value, meaning in (
        (
            "slots_wanted",
            busy + backlog["ready_sessions"],
            "Busy slots plus sessions waiting for one. Scale on this.",
        ),
        ("slots", sum(worker["slots"] for worker in workers), "Slots of live workers."),
        ("slots_busy", busy, "Slots that hold a session."),
        ("workers", len(workers), "Live workers that are not draining."),
        ("turns_queued", backlog["queued"], "Live turns that are queued."),
        ("turns_running", backlog["running"], "Turns that are running."),
        ("replay_turns_queued", backlog["replay_queued"], "Replay turns that are queued."),
        ("oldest_queued_seconds", backlog["oldest_seconds"] or 0, "Age of the oldest queued live turn."),
        ("deliveries_pending", now["pending_deliveries"], "Callbacks not yet delivered or given up."),
        ("inbox_oldest_seconds", now["longest_wait"], "The longest wait of an open inbox item."),
    ):
        yield GaugeMetricFamily(f"turnlane_{name}", meaning, value)


def _counters(totals: Sequence[Any], spent: Sequence[Any]) -> Iterator[Metric]:
    for name, column, meaning in _COUNTERS:
        sums: Counter[tuple[str, str]] = Counter()
        # The tokens of the oldest turns were counted with those turns, and not as usage.
        for row in (*totals, *(spent if column.endswith("_tokens") else ())):
            sums[row.agent, row.status] += getattr(row, column)
        family = CounterMetricFamily(f"turnlane_{name}", meaning, labels=["agent", "status"])
        for labels, value in sorted(sums.items()):
            family.add_metric(labels, value)
        yield family


def _spending(spent: Sequence[Any]) -> Iterator[Metric]:
    for name, column, meaning in (
        ("cost_dollars", "cost", "What model calls with a known price have cost."),
        ("model_calls", "model_calls", "Model calls that reported their tokens."),
        ("unpriced_model_calls", "unpriced_calls", "Those of them whose price is not known."),
    ):
        sums: Counter[tuple[str, str, str]] = Counter()
        for row in spent:
            if row.model_calls:
                sums[row.tenant, row.agent, row.model or ""] += getattr(row, column)
        family = CounterMetricFamily(f"turnlane_{name}", meaning, labels=["tenant", "agent", "model"])
        for labels, value in sorted(sums.items()):
            family.add_metric(labels, value)
        yield family


def _durations(totals: Sequence[Any]) -> Metric:
    family = HistogramMetricFamily(
        "turnlane_turn_seconds", "Time from submit to final status.", labels=["agent"]
    )
    for agent in sorted({row.agent for row in totals}):
        rows = [row for row in totals if row.agent == agent]
        buckets = [
            (str(bound).replace("inf", "+Inf"), sum(row.turns for row in rows if row.up_to_seconds <= bound))
            for bound in (*DURATION_BUCKETS, math.inf)
        ]
        family.add_metric([agent], buckets, sum(row.seconds for row in rows))
    return family
