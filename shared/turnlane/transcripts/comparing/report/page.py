"""One self-contained page: the summary, a plot of the scores, and the turns side by side, worst first."""

import base64
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Self

from markupsafe import Markup

from turnlane.core.jsonio import Json, dumps
from turnlane.transcripts.comparing.results import outcome
from turnlane.transcripts.comparing.similarity import shortened_differences
from turnlane.transcripts.comparing.summary import OUTCOMES, duration, floored, score_bin, source_text
from turnlane.transcripts.scratch import scratch_database

if TYPE_CHECKING:
    from jinja2 import Template

# A browser has to hold all of the page. The JSONL and CSV files have no such limits.
MAX_TURNS = 20_000
MAX_TEXT = 10_000
MAX_SCENARIOS = 200
_RANKS = {"failed": 0, "broken": 1, "changed": 1, "unmeasured": 2, "unfinished": 2, "unrecorded": 3}
_RANKS |= {"equal": 4, "passed": 4}
_FILES = files(__package__)
_STYLE, _SCRIPT = (_FILES.joinpath(name).read_text("utf-8") for name in ("report.css", "report.js"))


def _source_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_source_hash(_STYLE)}; script-src {_source_hash(_SCRIPT)}; "
    "base-uri 'none'; form-action 'none'"
)


@cache
def _template() -> "Template":
    # Imported here, so that workers do not keep it in memory.
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"floored": floored, "duration": duration, "number": "{:,}".format}
    return environment.from_string(_FILES.joinpath("report.html").read_text("utf-8"))


@dataclass(frozen=True, kw_only=True)
class Heading:
    """What was replayed, and what it is compared with."""

    replay: Json
    baseline: str | None = None
    scorer: str | None = None
    judge: str | None = None


class HtmlReport:
    def __init__(self) -> None:
        self._db = scratch_database()
        self._db.execute("CREATE TABLE results (rank INTEGER, score REAL, result TEXT)")
        self._db.execute("CREATE TABLE runs (scenario INTEGER, run INTEGER, name TEXT, passed INTEGER)")
        self._scenarios = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def add(self, result: Json) -> None:
        rank = _RANKS[outcome(result)]
        # A scorer can fault a turn that did not change, or that has no recording.
        if result["score"] is not None and result["score"] < 1:
            rank = min(rank, _RANKS["changed"])
        self._db.execute("INSERT INTO results VALUES (?, ?, ?)", (rank, result["score"], dumps(result)))
        if test := result.get("test"):
            self._scenarios += test["run"] == result["turn"] == 1
            row = (self._scenarios, test["run"], test["name"], outcome(result) == "passed")
            self._db.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", row)

    def render(self, heading: Heading, summary: Json) -> Iterator[str]:
        return _template().generate(
            heading=heading,
            replay=heading.replay,
            summary=summary,
            source=source_text(heading.replay),
            outcomes=(*OUTCOMES, "unmeasured"),
            pass_rates=self._pass_rates(),
            max_turns=MAX_TURNS,
            turns=self._turns(),
            policy=CONTENT_SECURITY_POLICY,
            style=Markup(_STYLE),
            script=Markup(_SCRIPT),
        )

    def _pass_rates(self) -> list[tuple[str, int, int]]:
        """The scenarios that did not always pass, worst first.

        Each has its name, the runs that passed, and all its runs.
        """
        return self._db.execute(
            "SELECT name, sum(passed), count(*) FROM (SELECT scenario, name, min(passed) AS passed FROM runs "
            "GROUP BY scenario, run, name) GROUP BY scenario, name HAVING NOT min(passed) ORDER BY 2, scenario LIMIT ?",
            (MAX_SCENARIOS,),
        ).fetchall()

    def _turns(self) -> Iterator[Markup]:
        worst = "SELECT rowid FROM results ORDER BY rank, score, rowid LIMIT ?"
        for row_id in self._db.execute(worst, (MAX_TURNS,)).fetchall():
            (result,) = self._db.execute("SELECT result FROM results WHERE rowid = ?", row_id).fetchone()
            # A reply holding "</script>" must not end the element that holds the data.
            yield Markup(dumps(_turn(json.loads(result))).replace("<", "\\u003c"))


def _turn(result: Json) -> Json:
    before, after = result["recorded"], result["reply"]
    calls = _calls(result["recorded_tool_calls"]), _calls(result["tool_calls"])
    tools_differ = result["equal"] is not None and not result["tools_match"]
    shown = {
        **{
            name: result.get(name)
            for name in ("conversation", "turn", "status", "score", "verdict", "unmeasured")
        },
        "checks": (result.get("test") or {}).get("checks"),
        "isAlone": ("test" in result and result["equal"] is None) or None,
        "outcome": outcome(result),
        "bin": None if result["score"] is None else score_bin(result["score"]),
        "latency": None if result["latency_ms"] is None else duration(result["latency_ms"]),
        "input": _cut(result["input"]),
        "texts": _sides(before, after, bool(before and after and before != after)),
        "calls": _sides(*calls, tools_differ) if any(calls) else None,
        "toolsDiffer": tools_differ or None,
        "error": (result["error"] or {}).get("message"),
    }
    return {name: value for name, value in shown.items() if value is not None}


def _calls(calls: list[Json]) -> str:
    arguments = (json.dumps(call["arguments"], ensure_ascii=False, sort_keys=True) for call in calls)
    return "\n".join(
        f"{call['name']}({text}){' waits for approval' if call.get('held') else ''}"
        for call, text in zip(calls, arguments, strict=True)
    )


def _sides(before: str, after: str, differ: bool) -> tuple[list[str], list[str]]:
    return shortened_differences(before, after, MAX_TEXT) if differ else ([_cut(before)], [_cut(after)])


def _cut(text: str | None) -> str:
    text = text or ""
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]} [{len(text) - MAX_TEXT:,} more characters]"
