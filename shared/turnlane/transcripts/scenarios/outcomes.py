"""A replay's results, gathered by scenario, and how a failure reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from turnlane.core.jsonio import Json, dumps
from turnlane.transcripts.comparing.results import outcome, problem_text
from turnlane.transcripts.comparing.similarity import shortened
from turnlane.transcripts.problems import printable
from turnlane.transcripts.scenarios.files import FiledScenario


@dataclass
class Outcome:
    filed: FiledScenario
    runs: int = 0
    passed: int = 0
    seconds: float = 0
    # Of the first run that did not pass: its first problem, and its conversation with all of them.
    problem: str = ""
    conversation: str = ""
    # Whether an expectation broke in that run. If not, a turn failed or something was not measured.
    is_broken: bool = False

    @property
    def name(self) -> str:
        return printable(self.filed.body["name"])

    @property
    def title(self) -> str:
        rate = f": {self.passed:,} of {self.runs:,} runs passed" if self.runs > 1 else ""
        return f"{self.name} ({printable(self.filed.place())}){rate}"

    def add_run(self, results: list[Json]) -> None:
        self.runs += 1
        self.seconds += sum(result["latency_ms"] or 0 for result in results) / 1000
        if results and all(outcome(result) == "passed" for result in results):
            self.passed += 1
        elif not self.problem:
            problems = [list(_problems(self.filed, result)) for result in results]
            self.problem = printable(next((each[0] for each in problems if each), "It did not run."))
            lines = (
                line
                for result, own in zip(results, problems, strict=True)
                for line in (*_said(result), *(f"! {problem}" for problem in own))
            )
            self.conversation = "\n".join(map(printable, lines)) or self.problem
            self.is_broken = any(outcome(result) == "broken" for result in results)


def outcomes(scenarios: Iterable[FiledScenario], repeat: int, results: Iterable[Json]) -> Iterator[Outcome]:
    """Yield each scenario's outcome.

    A run's place in the replay says whose it is. One with no results has not passed.
    """
    runs = groupby(results, lambda result: int(result["id"].partition(".")[0]))
    place, turns = next(runs, (0, iter(())))
    for index, filed in enumerate(scenarios):
        found = Outcome(filed)
        for wanted in range(index * repeat + 1, (index + 1) * repeat + 1):
            found.add_run(list(turns) if place == wanted else [])
            if place == wanted:
                place, turns = next(runs, (0, iter(())))
        yield found


def _said(result: Json) -> Iterator[str]:
    calls = [
        ("asks for" if call.get("held") else "calls", f"{call['name']}({dumps(call['arguments'])})")
        for call in result["tool_calls"]
    ]
    first = "event" if result["test"]["is_event"] else "user"
    for who, text in ((first, result["input"]), *calls, ("agent", result["reply"])):
        for number, line in enumerate(shortened(text or "", 2000).splitlines()):
            yield f"{'' if number else who + ':':<10}{line}"


def _problems(filed: FiledScenario, result: Json) -> Iterator[str]:
    step = f"turns.{result['test']['step'] - 1}"
    if result["status"] == "failed":
        yield f"{filed.place(step)}: The turn failed. {result['error']['message']}"
    elif result["test"].get("checks") is None:
        yield f"{filed.place(step)}: Not measured. The scenario did not run to its end."
    for check in result["test"].get("checks") or ():
        if not check["holds"]:
            path = f"{step}.expect.{check['key']}" if check["key"] else step
            yield f"{filed.place(path)}: {problem_text(check)}"
