"""A turn of a scenario that has ended, and what the agent did in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from turnlane.core.jsonio import Json, dumps
from turnlane.core.matching import fits
from turnlane.core.messages import Message, calls_with_results, text_of
from turnlane.features.approvals.types import WAITING, prompts_of
from turnlane.transcripts.comparing.results import parsed_arguments, reply_text
from turnlane.transcripts.conversation import ASK, HAND_OVER, find_act
from turnlane.transcripts.scenarios.format import ExpectedCall, Held

_DECIDERS = {text: by for by, text in WAITING.items()}


class MadeCall(NamedTuple):
    tool: str
    arguments: Any
    result: str | None
    # There is no such tool, or it refused the arguments, or it raised an error.
    failed: bool = False

    @property
    def held_for(self) -> str | None:
        return _DECIDERS.get(self.result or "")

    def is_like(self, wanted: ExpectedCall | Held) -> bool:
        if isinstance(wanted, Held) and not (self.held_for and wanted.by in (None, self.held_for)):
            return False
        return wanted.tool in (None, self.tool) and (
            not wanted.arguments or fits(self.arguments, wanted.arguments)
        )

    def __str__(self) -> str:
        return f"{self.tool}({dumps(self.arguments)})" + (f" and got {dumps(self.result)}" * self.failed)


@dataclass(kw_only=True)
class Played:
    step: int
    failed: bool
    input: list[Message]
    output: list[Message]
    # The whole state, if the turn changed it.
    state: Json | None
    # Those of its tool calls' steps that were held, failed, had effects, or are not in its output.
    steps: list[Json]
    acts: list[Json]
    # The id of the approval that it carries the decision on.
    decided: str | None

    @property
    def handed_over(self) -> bool:
        return find_act(self.acts, HAND_OVER) is not None

    @property
    def delegated(self) -> bool:
        return any(name.startswith("task:") for step in self.steps for name in step["effects"] or ())

    @property
    def question(self) -> Json | None:
        """Its "value", if the agent stopped to ask."""
        return (find_act(self.acts, ASK) or {}).get("arguments")

    @property
    def reply(self) -> str:
        """All that the user is shown, which includes a question, and being asked to confirm a call."""
        value = (self.question or {}).get("value")
        asked = None if value is None or isinstance(value, str) else dumps(value)
        return "\n\n".join(filter(None, (reply_text(self.output), asked, *prompts_of(self.approvals))))

    @cached_property
    def calls(self) -> list[MadeCall]:
        shown = [
            (call["function"], result and text_of(result))
            for group in calls_with_results(self.output)
            for call, result in group
        ]
        within_steps = [(step, step["result"]) for step in self.steps if step["nested"]]
        errors = {(step["name"], step["result"]) for step in self.steps if step["failed"]}
        return [
            MadeCall(
                function["name"],
                parsed_arguments(function["arguments"]),
                result or None,
                (function["name"], result) in errors,
            )
            for function, result in shown + within_steps
        ]

    @property
    def approvals(self) -> list[Json]:
        """What it asked a person to approve, as `Holds.hold` wrote that down."""
        effects = (each for step in self.steps for each in (step["effects"] or {}).items())
        return [change[0] for name, change in effects if name.startswith("approval:")]
