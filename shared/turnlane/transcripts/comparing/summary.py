"""The totals of a replay, gathered one result at a time."""

import math
from array import array
from collections import Counter

from turnlane.config.agents import Prices
from turnlane.core.jsonio import Json
from turnlane.core.turn import Usage
from turnlane.transcripts.comparing.results import outcome

OUTCOMES = ("equal", "changed", "failed", "unrecorded", "unfinished", "passed", "broken")
BINS = 10


def score_bin(score: float) -> int:
    """A score's bin in the histogram. There is one for each tenth, and a last one for a perfect score."""
    return int(round(score * BINS, 6))


class Summary:
    def __init__(self, prices: Json | None = None) -> None:
        self._prices = prices
        self._first_error: str | None = None
        self._counts: Counter[str] = Counter()
        self._verdicts: Counter[str] = Counter()
        self._judges: Counter[str] = Counter()
        # Whether each run of a scenario has passed so far, in order.
        self._runs = array("b")
        self._usage: Counter[str] = Counter()
        self._histogram = [0] * (BINS + 1)
        self._numbers = {name: array("d") for name in ("score", "similarity", "latency_ms", "cost")}

    def add(self, result: Json) -> None:
        self._counts["turns"] += 1
        self._counts.update({outcome(result), *(["unmeasured"] if result.get("unmeasured") else ())})
        if "test" in result:
            if result["turn"] == 1:
                self._runs.append(True)
            self._runs[-1] &= outcome(result) == "passed"
        if result["equal"] is not None and (result["tool_calls"] or result["recorded_tool_calls"]):
            self._counts["tool_turns"] += 1
            self._counts["tools_matched"] += result["tools_match"]
        for name, numbers in self._numbers.items():
            if result.get(name) is not None:
                numbers.append(result[name])
        if result["score"] is not None:
            self._histogram[score_bin(result["score"])] += 1
        if result["error"] and self._first_error is None:
            self._first_error = result["error"].get("message")
        if verdict := result.get("verdict"):
            self._verdicts[verdict["label"] or "unreadable"] += 1
            self._judges.update([verdict["agent"]] if verdict["label"] else ())
        for name in Usage.model_fields if result["usage"] else ():
            self._usage[name] += result["usage"].get(name) or 0

    def to_dict(self) -> Json:
        counts = ("turns", *OUTCOMES, "unmeasured", "tool_turns", "tools_matched")
        latencies = sorted(self._numbers["latency_ms"])
        percentiles = {
            f"p{p}": latencies[math.ceil(len(latencies) * p / 100) - 1] for p in (50, 95, 99) if latencies
        }
        return {
            **{name: self._counts[name] for name in counts},
            # There is no mean if any turn is unmeasured. Those that a judge leaves out are the changed ones, so the
            # mean of the rest would look too good.
            "score": None if self._counts["unmeasured"] else self._mean("score"),
            "similarity": self._mean("similarity"),
            "histogram": self._histogram,
            "verdicts": dict(self._verdicts) or None,
            "judges": dict(self._judges) or None,
            "runs": {"total": len(self._runs), "passed": sum(self._runs)} if self._runs else None,
            "latency_ms": percentiles or None,
            "usage": dict(self._usage) or None,
            "first_error": self._first_error,
            "cost": self._cost(),
        }

    def _mean(self, name: str) -> float | None:
        numbers = self._numbers[name]
        return math.fsum(numbers) / len(numbers) if numbers else None

    def _cost(self) -> float | None:
        if costs := self._numbers["cost"]:
            return round(math.fsum(costs), 6)
        # No turn has a stored cost, so it is worked out from the replay's prices.
        if not self._prices or not self._usage:
            return None
        return round(Prices(**self._prices).cost_of(self._usage), 6)


def shortfall(summary: Json, least: float) -> str | None:
    """Why the replay has not shown that it reaches this score. What was not measured has shown nothing."""
    total, scored = summary["turns"], sum(summary["histogram"])
    if unjudged := summary["unmeasured"] and (summary["verdicts"] or {}).get("unreadable"):
        return f"The judge gave no verdict on {unjudged:,} of {total:,} turns."
    if missing := summary["unmeasured"] + summary["unfinished"]:
        return f"{missing:,} of {total:,} turns were not measured."
    if not scored:
        return "No turn has a score."
    if scored < total:
        advice = " To leave out messages with no recorded reply, use --skip-unanswered."
        return f"Only {scored:,} of {total:,} turns have a score.{advice if summary['unrecorded'] else ''}"
    if round(summary["score"], 9) < least:
        return f"The mean score is {floored(summary['score'], 3)}, which is under {least:g}."
    return None


def source_text(replay: Json) -> str:
    """What a sample is of, and when stored sessions were active."""
    parts, chosen = [], replay.get("sessions") or {}
    total = replay.get("sample_of") or 0
    if total > replay["conversations"]:
        parts.append(
            f"{replay['conversations']:,} of {total:,} {'stored sessions' if chosen else 'conversations'}"
        )
    elif chosen:
        parts.append("stored sessions")
    if chosen.get("agent"):
        parts.append(f"of {chosen['agent']}")
    if chosen.get("feedback"):
        parts.append(f"rated {chosen['feedback']}")
    if chosen.get("first_active"):
        first, last = (chosen[name][:16].replace("T", " ") for name in ("first_active", "last_active"))
        parts.append(f"last active from {first} to {last} UTC")
    return " ".join(parts)


def floored(value: float, digits: int) -> str:
    """Write a number rounded down, so that one changed turn in 100,000 does not read as 100%."""
    return f"{math.floor(round(value * 10**digits, 6)) / 10**digits:.{digits}f}"


def duration(milliseconds: float) -> str:
    return f"{milliseconds:,.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"
