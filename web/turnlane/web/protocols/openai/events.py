"""A response's stream events.

No event is stored. A `sequence_number` is worked out from what its event says, so any process can tell
from one number what a client has:

    0 to 4                              created, queued, in_progress, the message's and its part's opening
    (attempt - 1) * SPAN + 4 + offset   a delta, whose text ends at that offset
    attempts * SPAN + 0, 1, 2...        the closing events
"""

import re
from collections.abc import Iterator

from turnlane.core.jsonio import Json
from turnlane.core.turn_options import TurnOptions
from turnlane.web.protocols.openai.items import text_part
from turnlane.web.protocols.openai.response_object import (
    BETWEEN_TEXTS,
    message_item,
    reply_id,
    reply_texts,
    response_json,
    wants_json,
)

# More characters than any reply has.
SPAN = 100_000_000
_CREATED, _QUEUED, _IN_PROGRESS, _ITEM_ADDED, _PART_ADDED = range(5)
# Deltas end only where a word does. Some clients resume by asking for everything and dropping the numbers
# they have, and would get text twice from a delta that spanned the place where they had stopped.
_WORD = re.compile(r"[A-Za-z0-9]{16}|[A-Za-z0-9]{0,15}[^A-Za-z0-9]")
_UNSTARTED: Json = {"completed_at": None, "incomplete_details": None, "error": None, "usage": None}


class ResponseEvents:
    """The events that one client lacks. With `by_word`, every word is a delta of its own."""

    def __init__(self, turn: Json, options: TurnOptions, after: int | None, *, by_word: bool) -> None:
        self.last = -1 if after is None else after
        self._turn = turn
        self._options = options
        self._by_word = by_word
        self._item_id = reply_id(turn, options)
        # The live text of one attempt: its whole words so far, and the start of the next.
        self._attempt, self._part = 0, -1
        self._words: list[str] = []
        self._length = 0
        self._unfinished = ""

    def begin(self) -> Iterator[Json]:
        if self._options["response"]["background"]:
            yield from self._lifecycle(_CREATED, "created", "queued")
            yield from self._lifecycle(_QUEUED, "queued", "queued")
        else:
            yield from self._lifecycle(_CREATED, "created", "in_progress")

    def running(self) -> Iterator[Json]:
        yield from self._lifecycle(_IN_PROGRESS, "in_progress", "in_progress")

    def text(self, attempt: int, part: int, text: str) -> Iterator[Json]:
        """Yield the deltas for a piece of live text. Each part's text must be given from its start, without gaps."""
        if attempt != self._attempt:
            self._attempt, self._part = attempt, -1
            self._words, self._length, self._unfinished = [], 0, ""
        if part == self._part + 1:
            self._part, text = part, BETWEEN_TEXTS + text if part else text
        if part != self._part:
            return
        text = self._unfinished + text
        words = _WORD.findall(text)
        start, whole = self._length, sum(map(len, words))
        self._words += words
        self._length, self._unfinished = start + whole, text[whole:]
        yield from self._deltas(attempt, start, words)

    def end(self, turn: Json) -> Iterator[Json]:
        response = response_json(turn, self._options)
        attempts = max(turn["attempts"], 1)
        number, output = attempts * SPAN, response["output"]
        calls = [item for item in output if item["type"] == "function_call"]
        yield from self.running()
        has_message = len(output) > len(calls)
        if has_message:
            yield from self._end_message(turn, output[0], attempts)
        elif has_message := _ITEM_ADDED <= self.last < number + 3:
            # The text came from an attempt that was lost, and clients refuse an item that stays open.
            item = message_item(self._item_id, "incomplete")
            yield from self._event(number + 2, "output_item.done", output_index=0, item=item)
        number += 3
        for index, call in enumerate(calls, start=has_message):
            yield from self._call(number, int(index), call)
            number += 4
        # OpenAI has no event for a cancelled response.
        kind = "incomplete" if response["status"] == "cancelled" else response["status"]
        yield from self._event(number, kind, response=response)

    def has_abandoned_text(self, turn: Json) -> bool:
        """Whether the deltas that the client has are not the beginning of this completed turn's reply."""
        output, attempts = response_json(turn, self._options)["output"], max(turn["attempts"], 1)
        if turn["status"] != "completed" or not _PART_ADDED < self.last < attempts * SPAN:
            return False
        texts = [item["content"][0]["text"] for item in output if item["type"] == "message"]
        return not texts or self._usable(turn, texts[0], attempts) is None

    def _usable(self, turn: Json, text: str, attempt: int) -> int | None:
        """How much of `text` the client has. None if it has something else."""
        if sent := self._sent_of(attempt):
            live = "".join(self._words) if attempt == self._attempt else ""
            # A later attempt does not stream again what it said before its saved tool calls.
            as_streamed = len(reply_texts(turn)) == 1 or (attempt == 1 and not wants_json(self._options))
            if not (text.startswith(live) and (as_streamed or len(live) >= sent)):
                return None
        return sent

    def _end_message(self, turn: Json, item: Json, attempt: int) -> Iterator[Json]:
        text, number = item["content"][0]["text"], attempt * SPAN
        yield from self._open_message()
        if (sent := self._usable(turn, text, attempt)) is not None:
            words = _WORD.findall(text, sent)
            rest = text[sent + sum(map(len, words)) :]
            yield from self._deltas(attempt, sent, [*words, rest])
        place = self._place()
        yield from self._event(number, "output_text.done", **place, text=text, logprobs=[])
        yield from self._event(number + 1, "content_part.done", **place, part=item["content"][0])
        yield from self._event(number + 2, "output_item.done", output_index=0, item=item)

    def _call(self, number: int, index: int, call: Json) -> Iterator[Json]:
        place, arguments = {"item_id": call["id"], "output_index": index}, call["arguments"]
        opened = call | {"arguments": "", "status": "in_progress"}
        yield from self._event(number, "output_item.added", output_index=index, item=opened)
        yield from self._event(number + 1, "function_call_arguments.delta", **place, delta=arguments)
        yield from self._event(
            number + 2, "function_call_arguments.done", **place, name=call["name"], arguments=arguments
        )
        yield from self._event(number + 3, "output_item.done", output_index=index, item=call)

    def _sent_of(self, attempt: int) -> int | None:
        """How much of this attempt's text the client has. None if it has another's, which cannot be undone."""
        if self.last <= _PART_ADDED:
            return 0
        earlier_attempts, offset = divmod(self.last - _PART_ADDED, SPAN)
        return offset if earlier_attempts == attempt - 1 else None

    def _deltas(self, attempt: int, offset: int, words: list[str]) -> Iterator[Json]:
        for piece in words if self._by_word else ["".join(words)]:
            start, offset = offset, offset + len(piece)
            sent = self._sent_of(attempt)
            if sent is not None and offset > sent:
                yield from self._open_message()
                number = (attempt - 1) * SPAN + _PART_ADDED + offset
                delta = piece[sent - start :]
                yield from self._event(number, "output_text.delta", **self._place(), delta=delta, logprobs=[])

    def _open_message(self) -> Iterator[Json]:
        if self.last < _PART_ADDED:
            yield from self.running()
            item = message_item(self._item_id, "in_progress")
            yield from self._event(_ITEM_ADDED, "output_item.added", output_index=0, item=item)
            yield from self._event(_PART_ADDED, "content_part.added", **self._place(), part=text_part(""))

    def _place(self) -> Json:
        return {"item_id": self._item_id, "output_index": 0, "content_index": 0}

    def _lifecycle(self, number: int, kind: str, status: str) -> Iterator[Json]:
        if number > self.last:
            response = response_json(self._turn, self._options) | _UNSTARTED
            yield from self._event(number, kind, response=response | {"status": status, "output": []})

    def _event(self, number: int, kind: str, **fields: object) -> Iterator[Json]:
        if number > self.last:
            self.last = number
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}
