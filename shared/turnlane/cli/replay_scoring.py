"""Turns a finished replay into scored results: against a baseline, by a judge, by a scorer."""

import copy
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from turnlane.cli import replay_running
from turnlane.cli.replay_client import post, replay_path
from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest, TurnlaneError
from turnlane.core.jsonio import Json
from turnlane.sdk import Client
from turnlane.transcripts.comparing import judging
from turnlane.transcripts.comparing.baseline import Baseline


class Scoring:
    """Scores a replay's results.

    It checks the baseline, the judge and the scorer when it is made, so that a mistake shows before any tokens are
    spent.
    """

    def __init__(
        self, client: Client, cleanup: ExitStack, baseline: str | None, judge: str | None, scorer: str | None
    ) -> None:
        self._client, self._cleanup, self._judge, self._scorer_name = client, cleanup, judge, scorer
        self._scorer = _import_scorer(scorer) if scorer else None
        self._baseline = (
            cleanup.enter_context(Baseline(_baseline_results(client, baseline))) if baseline else None
        )
        if judge:
            check_agent(client, judge)

    def results(self, replay: Json) -> Iterator[Json]:
        unjudged = self._judge if self._baseline or replay.get("judge") != self._judge else None
        found = self._judged(replay, unjudged) if unjudged else self._compared(replay)
        for result in found:
            yield result if self._scorer is None else self._scored(result, self._scorer)
        if self._baseline and not self._baseline.paired:
            click.echo(
                "Warning: no turn of the baseline has the conversation and input of one here.", err=True
            )

    def _compared(self, replay: Json) -> Iterator[Json]:
        found = replay_running.results(self._client, replay["id"])
        return map(self._baseline.applied_to, found) if self._baseline else found

    def _judged(self, replay: Json, judge: str) -> Iterator[Json]:
        """Ask the judge in a replay of its own, and yield the results with its verdicts.

        This is for verdicts that the server does not keep: against a baseline, or on a replay that was cut short.
        """
        settings = {
            "agent": judge,
            "name": f"Verdicts on {replay['id']}",
            "concurrency": replay["concurrency"],
        }
        asked = replay_running.upload(self._client, settings, self._questions(replay))
        # It quotes stored sessions, and would outlive their erasure.
        self._cleanup.callback(replay_running.discard, self._client, asked)
        asked = replay_running.follow(self._client, asked, "Judging")
        if asked["total_tokens"]:
            click.echo(f"The judge used {asked['total_tokens']:,} tokens.", err=True)
        answers = replay_running.results(self._client, asked["id"])
        answer = next(answers, None)
        for result in self._compared(replay):
            while (
                result["equal"] is False and answer and _place(answer["conversation"]) < _place(result["id"])
            ):
                answer = next(answers, None)
            if answer and answer["conversation"] == result["id"]:
                text = judging.answer_of(answer)
                if judging.is_verdict(text) or not result.get("verdict"):
                    result = judging.with_verdict(result, judge, text)
            yield result

    def _questions(self, replay: Json) -> Iterator[Json]:
        for result, text in judging.questions(self._compared(replay), self._judge):
            yield {"id": result["id"], "messages": [{"role": "user", "content": text}]}

    def _scored(self, result: Json, scorer: Callable[[Json], Any]) -> Json:
        if result["status"] != "completed":
            return result
        place = f"turn {result['turn']} of {json.dumps(result['conversation'], ensure_ascii=False)}"
        try:
            score = scorer(copy.deepcopy(result))
        except Exception as error:
            raise TurnlaneError(f"{self._scorer_name} raised {error!r} at {place}. Fix it.") from error
        if score is not None and not (isinstance(score, int | float) and 0 <= score <= 1):
            raise TurnlaneError(
                f"{self._scorer_name} gave {score!r:.60} at {place}. Return 0 to 1, True, False or None."
            )
        result.pop("unmeasured", None)
        return result | {"score": None if score is None else float(score)}


def check_agent(client: Client, agent: str) -> None:
    replay_running.discard(client, post(client, "/v1/replays", {"agent": agent, "start": False}))


def _place(result_id: str) -> list[int]:
    return [int(part) for part in result_id.split(".")]


def _import_scorer(target: str) -> Callable[[Json], Any]:
    # Imported late: it loads what agents need, which most replays do without.
    from turnlane.engines.imports import Importer

    return Importer(Path.cwd(), {}).function(target, "--scorer")


def _baseline_results(client: Client, baseline: str) -> Iterator[Any]:
    if Path(baseline).is_file():
        with Path(baseline).open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield jsonio.parse(line, f"Line {number} of {baseline}")
    elif not baseline.startswith("replay_"):
        raise InvalidRequest(f"--baseline {baseline} is neither a file nor a replay's id.")
    elif client.request("GET", replay_path(baseline))["finished_at"] is None:
        raise InvalidRequest(f"The baseline {baseline} has not ended. Wait for it.")
    else:
        yield from replay_running.results(client, baseline)
