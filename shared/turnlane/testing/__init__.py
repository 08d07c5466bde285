"""Scenarios as test cases, for pytest or any other runner.

@pytest.mark.parametrize("scenario", find_scenarios("scenarios"), ids=str)
def test_scenario(scenario):
    scenario.check("support")
"""

import atexit
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from turnlane.cli import replay_running, scenario_running
from turnlane.cli.replay_client import open_client
from turnlane.cli.replay_versions import check_served
from turnlane.sdk import Client
from turnlane.transcripts.scenarios.files import FiledScenario, ScenarioFiles
from turnlane.transcripts.scenarios.format import MAX_REPEAT
from turnlane.transcripts.scenarios.outcomes import outcomes

__all__ = ["ScenarioCase", "find_scenarios"]


@dataclass(frozen=True, repr=False)
class ScenarioCase:
    _filed: FiledScenario

    def __repr__(self) -> str:
        return str(self._filed.body["name"])

    def check(self, agent: str | None = None, *, repeat: int = 1, client: Client | None = None) -> None:
        """Run the scenario. Raises AssertionError, with the conversation, unless every run passes.

        Without a `client`, it finds or starts a server as `turnlane test` does, and keeps that for later checks.
        """
        __tracebackhide__ = True
        if not 1 <= repeat <= MAX_REPEAT:
            raise ValueError(f"repeat must be from 1 to {MAX_REPEAT:,}.")
        if client is None:
            check_served(client := _shared_client(), agent)
        begun = scenario_running.start(client, {"agent": agent, "name": repr(self)}, [self._filed], repeat)
        try:
            replay_running.follow(client, begun, "Testing")
            (outcome,) = outcomes([self._filed], repeat, replay_running.results(client, begun["id"]))
        finally:
            replay_running.discard(client, begun)
        if outcome.problem:
            raise AssertionError(f"{outcome.title}\n{outcome.conversation}")


def find_scenarios(*paths: str | Path) -> list[ScenarioCase]:
    """Read the scenarios in these files and folders. Raises InvalidRequest for a bad file, or a folder with none."""
    if not paths:
        raise TypeError("find_scenarios takes one or more files or folders.")
    with ScenarioFiles(paths) as scenarios:
        return [ScenarioCase(filed) for filed in scenarios]


@cache
def _shared_client() -> Client:
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    return until_exit.enter_context(open_client("", start="empty"))
