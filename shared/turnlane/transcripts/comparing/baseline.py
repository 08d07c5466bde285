"""Compares one replay with another, in place of the recording."""

import json
from collections.abc import Iterable
from typing import Any, Self

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, dumps
from turnlane.transcripts.comparing.results import compared, unmeasured
from turnlane.transcripts.scratch import scratch_database


class Baseline:
    """An earlier replay's results. Turns are paired by conversation, number and input."""

    def __init__(self, results: Iterable[Any]) -> None:
        self.paired = 0
        self._db = scratch_database()
        self._db.execute("CREATE TABLE replies (turn TEXT PRIMARY KEY, reply TEXT)")
        for number, result in enumerate(results, 1):
            match result:
                case {
                    "conversation": str(),
                    "turn": int(),
                    "input": str() | None,
                    "reply": str() | None as reply,
                    "tool_calls": list(calls),
                } if all(isinstance(call, dict) and call.keys() >= {"name", "arguments"} for call in calls):
                    if result.get("status", "completed") == "completed":
                        row = (_key(result), dumps([reply, calls]))
                        self._db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", row)
                case _:
                    self._db.close()
                    raise InvalidRequest(
                        f"Result {number} of the baseline is not a replay's. Give a replay's id, "
                        "or the JSONL file that --out wrote.",
                        param="baseline",
                    )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def applied_to(self, result: Json) -> Json:
        row = self._db.execute("SELECT reply FROM replies WHERE turn = ?", (_key(result),)).fetchone()
        reply, calls = json.loads(row[0]) if row else (None, [])
        self.paired += bool(row)
        # A kept verdict is about the recording.
        result = {name: value for name, value in result.items() if name not in ("verdict", "unmeasured")}
        result = compared(result | {"recorded": reply, "recorded_tool_calls": calls})
        if row or "test" in result or result["status"] != "completed":
            return result
        return unmeasured(result, "The baseline has no reply to this turn.")


def _key(result: Json) -> str:
    return dumps([result["conversation"], result["turn"], result["input"]])
