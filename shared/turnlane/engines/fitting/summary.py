"""The rolling summary: another agent folds the messages that leave the window into one text."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from cachetools import LRUCache

from turnlane.core.errors import EngineError
from turnlane.core.messages import Message, last_assistant_text, text_of
from turnlane.core.step import SavedStep
from turnlane.engines.event_loop import start_thread
from turnlane.engines.failures import CONTEXT_OVERFLOW
from turnlane.engines.prompt.concessions import Concessions, left_out, shortened, text_limits
from turnlane.engines.prompt.window import estimate_tokens
from turnlane.engines.running import RunningAttempt
from turnlane.runtime.attempt import AttemptHooks, AttemptInput, AttemptResult

log = logging.getLogger(__name__)

BATCH_TOKENS = 16_000
# A long imported history is caught up over several turns. In one, it would outlast every deadline.
MAX_REQUESTS_PER_TURN = 4
RECENT_SUMMARIES = 256
REQUEST = (
    "Summarise this conversation for the assistant who will continue it. Keep names, facts, preferences, "
    "decisions, actions taken and open questions. Be brief, and reply with the summary alone."
)


def summary_message(summary: str) -> Message:
    return {"role": "system", "content": f"Summary of the earlier conversation:\n{summary}"}


class _SummaryHooks(AttemptHooks):
    """Keeps the summary out of the client's stream and the turn's transcript. Only its tokens are the turn's."""

    def __init__(self, of_turn: AttemptHooks) -> None:
        super().__init__()
        self._of_turn = of_turn

    def note(self, step: SavedStep) -> None:
        self._of_turn.note(step)

    def may_spend(self) -> bool:
        return self._of_turn.may_spend()


class Summarizer:
    def __init__(
        self, run_agent: Callable[[AttemptInput, AttemptHooks], AttemptResult], seconds: float
    ) -> None:
        self._run_agent = run_agent
        self._seconds = seconds
        # The summary is stored only when a turn completes, so each retry would pay for the summary again.
        self._recent = LRUCache[bytes, str](RECENT_SUMMARIES)
        self._recent_lock = threading.Lock()

    def extend(self, run: RunningAttempt, summary: str, first: int, end: int) -> tuple[str, int]:
        """Add history[first:end] to `summary`. Returns the new text and the index that it reaches."""
        hooks, started = _SummaryHooks(run.hooks), time.monotonic()
        reached = [(summary, first)]
        if (seconds := self._seconds - run.summary_seconds) > 0:
            # A summariser that hangs, or ignores a cancel, must leave time for the reply.
            ended = threading.Event()
            run.hooks.on_cancel(ended.set)
            working = start_thread(lambda: reached.extend(self._extend(run, hooks, summary, first, end)))
            working.add_done_callback(lambda _: ended.set())
            ended.wait(seconds)
            run.summary_seconds += time.monotonic() - started
            if working.done():
                working.result()
            else:
                hooks.cancel()
                log.warning("summary put off", extra={"turn_id": run.attempt.id, "code": "timeout"})
        run.check_cancelled()
        return reached[-1]

    def _extend(
        self, run: RunningAttempt, hooks: AttemptHooks, summary: str, first: int, end: int
    ) -> Iterator[tuple[str, int]]:
        budget = BATCH_TOKENS
        for _ in range(MAX_REQUESTS_PER_TURN):
            lines, tokens = _batch(run.recalled, first, end, budget, run.concessions)
            try:
                summary = self._ask(run, hooks, summary, lines)
            except EngineError as error:
                if error.code == CONTEXT_OVERFLOW:
                    budget = tokens // 3 + 1
                    continue
                # A broken summariser must not stop the session. The next turn takes up the same messages.
                if not hooks.cancelled:
                    log.warning("summary put off", extra={"turn_id": run.attempt.id, "code": error.code})
                return
            first += len(lines)
            yield summary, first
            if first == end:
                return

    def _ask(self, run: RunningAttempt, hooks: AttemptHooks, summary: str, lines: list[str]) -> str:
        earlier = f"Summary so far:\n{summary}\n\n" if summary else ""
        text = f"{REQUEST}\n\n{earlier}Messages:\n" + "\n".join(filter(None, lines))
        key = hashlib.sha256(ascii((run.attempt.root_id, text)).encode()).digest()
        with self._recent_lock:
            if known := self._recent.get(key):
                return known
        attempt = replace(
            run.attempt,
            input=[{"role": "user", "content": text}],
            history=(),
            state={},
            instructions=None,
            window_state=None,
            resent=0,
            progress=[],
            resumed=[],
            steps=[],
            records={},
            draft=[],
            resume=[],
            # The approved call is the turn's to make.
            decision=None,
            params={},
            client_tools=[],
        )
        result = self._run_agent(attempt, hooks)
        if result.incomplete:
            raise EngineError("The summary was cut short.", code="summary_cut_short")
        if not (answer := last_assistant_text(result.output)):
            raise EngineError("The summary is empty.", code="empty_reply")
        with self._recent_lock:
            self._recent[key] = answer
        return answer


def _batch(
    recalled: Callable[[int], list[Message]], first: int, end: int, budget: int, concessions: Concessions
) -> tuple[list[str], int]:
    """Write out the messages from `first` that fit the budget.

    Returns one text for each index, and their tokens. What a server has refused is left out, so that it cannot come
    back in the summary.
    """
    gone, limits = left_out(concessions), text_limits(concessions, "text")
    lines: list[str] = []
    total = 0
    for index in range(first, end):
        messages = recalled(index)
        if index in gone:
            messages = [{"role": each["role"], "content": "[left out]"} for each in messages[:1]]
        elif limits:
            messages = [each | {"content": shortened(text_of(each), limits)} for each in messages]
        tokens = sum(map(estimate_tokens, messages))
        if lines and total + tokens > budget:
            break
        total += min(tokens, budget)
        line = "\n".join(map(_line, messages))
        lines.append(line if tokens <= budget else line[: len(line) * budget // tokens])
    return lines, total


def _line(message: Message) -> str:
    calls = (
        " [calls {name}({arguments})]".format_map(call["function"])
        for call in message.get("tool_calls") or ()
    )
    return f"{message['role']}: {text_of(message)}{''.join(calls)}"
