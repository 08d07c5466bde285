"""Finds out what an agent has rewritten in one attempt. See core/rewrites.py."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from turnlane.core import rewrites
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, calls_with_results, text_of
from turnlane.engines.frameworks.places import is_from_user, is_instruction
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.transcript import identity


class Rewriting:
    def __init__(self, run: RunningAttempt) -> None:
        self._run, self._agent = run, run.attempt.owner
        self._stored = rewrites.merged(run.attempt.records.get(rewrites.KEY))
        # The rewrites of this run, and of earlier runs that left no record.
        self._new = rewrites.merged(*(entry.get(rewrites.KEY) for entry in run.draft))

    def applied(self, messages: Sequence[Message]) -> list[Message]:
        own = self._stored.get(self._agent, {}) | self._new.get(self._agent, {})
        return rewrites.applied(own, messages)

    def note_input(self, raw: list[Message], given: list[Message], kept: list[Message]) -> None:
        """Note how the agent has rewritten the input.

        `raw` is the input as it is stored, `given` as the agent was given it, and `kept` as the agent has it now.
        """
        for said, before, now in zip(*(_from_user(each)[::-1] for each in (raw, given, kept)), strict=False):
            self._note(said, _text(before), _text(now))

    def note_results(self, kept: list[Message], returned: Sequence[Message]) -> None:
        """Note how the agent has rewritten tool results.

        `kept` ends with the turn's calls and results as it has them now. `returned` has results as the framework first
        had them, which may differ from their stored text and are no rewrites.
        """
        stored = _results(self._run.transcript.all())
        for call, results in _results(kept).items():
            if len(results) >= len(stored[call]):
                for said, now in zip(stored[call][::-1], results[::-1], strict=False):
                    if now not in returned:
                        self._note([said], self._run.as_shown(text_of(said)), text_of(now))

    def for_draft(self) -> Json | None:
        return {rewrites.KEY: rewrites.merged(self._new)} if self._new else None

    def lasting(self, news: Sequence[Message]) -> rewrites.Rewrites:
        """Return the rewrites to store: the old ones, and the new ones whose messages are in `news`.

        So those of a turn that stored nothing are dropped.
        """
        found = rewrites.digests_in([each for each in news if not is_instruction(each)], self._new)
        return rewrites.merged(self._stored, rewrites.only(self._new, found))

    def _note(self, said: list[Message], before: str, now: str) -> None:
        if now != before:
            self._new.setdefault(self._agent, {})[rewrites.digest(said)] = [len(said), now]


def _from_user(messages: Iterable[Message]) -> list[list[Message]]:
    """Messages that the user sends in a row reach the agent as one."""
    said = (each for each in messages if not is_instruction(each))
    return [list(group) for is_user, group in groupby(said, is_from_user) if is_user]


def _text(messages: list[Message]) -> str:
    return "\n\n".join(map(text_of, messages))


def _results(messages: list[Message]) -> defaultdict[tuple[str, str], list[Message]]:
    found = defaultdict(list)
    for call, result in (pair for group in calls_with_results(messages) for pair in group):
        if result:
            found[call["id"], identity(call["function"])].append(result)
    return found
