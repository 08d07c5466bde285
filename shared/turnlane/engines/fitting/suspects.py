"""Everything that could be left out of a refused prompt, in groups from the least to the most important."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

from turnlane.core.jsonio import dumps
from turnlane.core.messages import Message, text_of
from turnlane.engines.prompt import concessions as given_up
from turnlane.engines.prompt import notes
from turnlane.engines.prompt.concessions import Concession, digest, keys_of, left_out, text_limits
from turnlane.engines.prompt.content import attachments_of
from turnlane.engines.prompt.sequence import INSTRUCTION_ROLES, count_instructions
from turnlane.engines.running import RunningAttempt

LONG_CHARACTERS = 4000
SHORTEST_CUT = 500
_FORMS = (
    given_up.FOREIGN_CALLS_AS_TEXT,
    given_up.SYSTEM_AS_USER,
    given_up.CALLS_AS_TEXT,
    given_up.NO_EARLIER_FIELDS,
)


class Suspects:
    def __init__(self, run: RunningAttempt) -> None:
        self._run = run
        self._earlier = run.history_and_input()[0]
        self._refused = keys_of(run.concessions, "attachment")
        self._size = len(dumps(run.prompt()))
        self._notes = run.notes_shown()
        self._texts = self._sent((each for each in self._earlier if each not in self._notes), "text")
        self._results = self._sent(
            (each for each in run.transcript.all() if each["role"] == "tool"), "result"
        )

    def groups(self, *, too_long: bool) -> list[list[Concession]]:
        attachments = [Concession("attachment", key) for key in self._attachments()]
        long, long_results = _cut(self._texts), _cut(self._results)
        # This turn's results are what the model needs most, so they are cut early only if they are the bulk.
        if sum(each.end for each in long_results) * 3 > self._size:
            long, long_results = long + long_results, []
        instructions = [each for each in self._earlier if each["role"] in INSTRUCTION_ROLES]
        # The tool results and system messages, which no user wrote. The summary is among them.
        unsaid = self._sent(
            [*(each for each in self._earlier if each["role"] == "tool"), *instructions], "text"
        )
        noted = self._noted()
        if too_long:
            long_noted = [each for each in noted if each.end > LONG_CHARACTERS]
            short_noted = [each for each in noted if each.end <= LONG_CHARACTERS]
            groups = [long, attachments, long_noted, self._exchanges(), unsaid, short_noted]
        else:
            forms = [self.form(name) for name in _FORMS if instructions or name != given_up.SYSTEM_AS_USER]
            forms.insert(0, [Concession("form", given_up.PLAIN)] if self._run.shows_record else [])
            groups = [*forms, attachments, long, unsaid, noted, self._exchanges()]
        return [group for group in (*groups, long_results, self._results) if group]

    def form(self, name: str) -> list[Concession]:
        """Return the concession for this form of prompt as a group, which is empty if it would change nothing."""
        run, form = self._run, Concession("form", name)
        return (
            [form]
            if run.prompt_in_parts(run.so_far(), run.concessions | {form}).messages != run.prompt()
            else []
        )

    def are_many_and_small(self) -> bool:
        """Whether most of the prompt is ordinary messages of the history, so that only fewer of them can help."""
        long = sum(each.end for each in _cut(self._texts + self._results) + self._noted())
        return (
            long + sum(self._attachments().values()) + len(dumps(self._run.attempt.input))
        ) * 2 < self._size

    def _attachments(self) -> dict[str, int]:
        parts = (part for message in self._earlier for part in attachments_of(message))
        return {key: len(dumps(part)) for part in parts if (key := digest(part)) not in self._refused}

    def _noted(self) -> list[Concession]:
        """Return a concession for each text that the notes still quote."""
        lengths = {digest(text): len(text) for note in self._notes for text in notes.texts_of(note)}
        gone = keys_of(self._run.concessions, "noted") | {digest(given_up.LEFT_OUT)}
        return [Concession("noted", key, 0, length) for key, length in lengths.items() if key not in gone]

    def _sent(self, messages: Iterable[Message], kind: Literal["text", "result"]) -> list[Concession]:
        """For each text, the concession that leaves it out, with the length that is still sent."""
        limits = text_limits(self._run.concessions, kind)
        lengths = {digest(text): len(text) for text in map(text_of, messages)}
        sent = ((key, min(length, limits.get(key, length))) for key, length in lengths.items())
        return [Concession(kind, key, 0, length) for key, length in sent if length]

    def _exchanges(self) -> list[Concession]:
        """Return a concession for each exchange in the window: a user's message and what answered it."""
        run, history = self._run, self._run.attempt.history
        first, gone = max(run.window_start, count_instructions(history)), left_out(run.concessions)
        starts = [i for i in range(first, len(history)) if i == first or history[i]["role"] == "user"]
        return [
            Concession("exchange", "", *span)
            for span in pairwise([*starts, len(history)])
            if span[0] not in gone
        ]


def _cut(texts: list[Concession]) -> list[Concession]:
    return [each._replace(number=SHORTEST_CUT) for each in texts if each.end > LONG_CHARACTERS]
