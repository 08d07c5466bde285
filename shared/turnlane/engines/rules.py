"""The `rules` and `rules-en` engines: fixed replies that show memory at work with no model."""

import re
from dataclasses import dataclass

from turnlane.config.agents import Agent
from turnlane.core.messages import text_of, user_text
from turnlane.engines.imports import Importer
from turnlane.engines.running import Engine, Reply, RunningAttempt


@dataclass(frozen=True)
class Rules:
    name_marker: re.Pattern[str]
    home_marker: re.Pattern[str]
    home_hint: re.Pattern[str]
    greeting: str
    home_noted: str
    home_question: str
    listening: str
    stranger: str
    # What is stripped from a name or a place. None is white space.
    padding: str | None = None
    # Whether a later name replaces an earlier one.
    takes_new_name: bool = False

    def answer(self, run: RunningAttempt) -> str:
        text, earlier = run.turn.text, run.window
        if len(new := run.attempt.input) > 1:
            # A client that keeps its own history sends it as input. The question follows the last reply.
            replied = max(
                (i + 1 for i, message in enumerate(new) if message["role"] == "assistant"), default=0
            )
            text, earlier = user_text(new[replied:]), [*earlier, *new[:replied]]
        if (name := self._after(self.name_marker, text)) is not None:
            return self.greeting.format(name)
        if (home := self._after(self.home_marker, text)) is not None:
            return self.home_noted.format(home)
        for message in reversed(earlier) if self.takes_new_name else earlier:
            if message.get("role") != "user":
                continue
            if (name := self._after(self.name_marker, text_of(message))) is not None:
                return (self.home_question if self.home_hint.search(text) else self.listening).format(name)
        return self.stranger

    def _after(self, marker: re.Pattern[str], text: str) -> str | None:
        parts = marker.split(text, maxsplit=2)
        return parts[1].strip().strip(self.padding) if len(parts) > 1 else None


CHINESE = Rules(
    name_marker=re.compile("我叫"),
    home_marker=re.compile("我住在"),
    home_hint=re.compile("住"),
    greeting="你好 {}！我已记住你。",
    home_noted="好的，你住在{}。",
    home_question="{}，你刚才提到居住信息了吗？",
    listening="{}，我在听，请继续说。",
    stranger="请告诉我你的名字或你住在哪里，我才能记住。",
)

ENGLISH = Rules(
    name_marker=re.compile(r"\bmy name is\b", re.IGNORECASE),
    home_marker=re.compile(r"\bI live in\b", re.IGNORECASE),
    home_hint=re.compile(r"\blive", re.IGNORECASE),
    greeting="Hello {}! I will remember you.",
    home_noted="Got it, you live in {}.",
    home_question="{}, did you just mention where you live?",
    listening="{}, I am listening. Please go on.",
    stranger="Tell me your name or where you live, so that I can remember.",
    padding=" .!",
    takes_new_name=True,
)


class RulesEngine(Engine):
    def __init__(self, agent: Agent, _: Importer) -> None:
        self._rules = ENGLISH if agent.engine == "rules-en" else CHINESE

    def __call__(self, run: RunningAttempt) -> Reply:
        return Reply([{"role": "assistant", "content": self._rules.answer(run)}])
