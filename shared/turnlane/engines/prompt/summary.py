"""The rolling summary: another agent folds the messages that leave the window into one text."""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from cachetools import LRUCache

from turnlane.core.attempt import AttemptHooks, AttemptInput, AttemptResult
from turnlane.core.errors import EngineError
from turnlane.core.messages import Message, last_assistant_text, text_of
from turnlane.core.step import SavedStep
from turnlane.engines.failures import CONTEXT_OVERFLOW
from turnlane.engines.prompt.window import estimate_tokens
from turnlane.engines.running import RunningAttempt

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
        hooks = _SummaryHooks(run.hooks)
        run.hooks.on_cancel(hooks.cancel)
        # A summariser that hangs must leave time for the reply.
        deadline = threading.Timer(self._seconds, hooks.cancel)
        deadline.daemon = True
        deadline.start()
        try:
            return self._extend(run, hooks, summary, first, end)
        finally:
            deadline.cancel()

    def _extend(
        self, run: RunningAttempt, hooks: AttemptHooks, summary: str, first: int, end: int
    ) -> tuple[str, int]:
        budget = BATCH_TOKENS
        for _ in range(MAX_REQUESTS_PER_TURN):
            lines, tokens = _batch(run.attempt.history, first, end, budget)
            try:
                summary = self._ask(run, hooks, summary, lines)
            except EngineError as error:
                run.check_cancelled()
                if error.code == CONTEXT_OVERFLOW:
                    budget = tokens // 3 + 1
                    continue
                # A broken summariser must not stop the session. The next turn takes up the same messages.
                log.warning("summary put off", extra={"turn_id": run.attempt.id, "code": error.code})
                break
            first += len(lines)
            if first == end:
                break
        return summary, first

    def _ask(self, run: RunningAttempt, hooks: AttemptHooks, summary: str, lines: list[str]) -> str:
        earlier = f"Summary so far:\n{summary}\n\n" if summary else ""
        text = f"{REQUEST}\n\n{earlier}Messages:\n" + "\n".join(lines)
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
            progress=[],
            resumed=[],
            steps=[],
            params={},
            client_tools=[],
        )
        result = self._run_agent(attempt, hooks)
        if not (answer := last_assistant_text(result.output)):
            raise EngineError("The summary is empty.", code="empty_reply")
        with self._recent_lock:
            self._recent[key] = answer
        return answer


def _batch(history: Sequence[Message], first: int, end: int, budget: int) -> tuple[list[str], int]:
    lines: list[str] = []
    total = 0
    for index in range(first, end):
        message = history[index]
        tokens = estimate_tokens(message)
        if lines and total + tokens > budget:
            break
        total += min(tokens, budget)
        line = f"{message['role']}: {text_of(message)}"
        for call in message.get("tool_calls") or ():
            line += " [calls {name}({arguments})]".format_map(call["function"])
        lines.append(line if tokens <= budget else line[: len(line) * budget // tokens])
    return lines, total
