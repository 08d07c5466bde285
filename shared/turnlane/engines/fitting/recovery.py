"""What follows a refusal: whether the history may be to blame, and trial requests that find out."""

import threading
import time
from collections.abc import Callable, Hashable
from itertools import chain

from cachetools import LRUCache

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep
from turnlane.engines import failures
from turnlane.engines.failures import EmptyReply
from turnlane.engines.fitting.search import least
from turnlane.engines.fitting.suspects import Suspects
from turnlane.engines.prompt.concessions import NO_FIELDS, UNCLAIMED_FIELDS, Concession, Concessions
from turnlane.engines.prompt.places import Places
from turnlane.engines.prompt.window import shrink
from turnlane.engines.provider_errors import ProviderError
from turnlane.engines.running import RunningAttempt
from turnlane.runtime.attempt import AttemptHooks
from turnlane.runtime.events import Restart, Text
from turnlane.runtime.retrying import NO_QUOTA

MAX_TRIALS_PER_REFUSAL = 24
MAX_REQUESTS_PER_ATTEMPT = 48
# A trial's reply is dropped. It gets this long to end and report its tokens.
TRIAL_REPLY_SECONDS = 1.0
# The temporary statuses that the prompt may have caused. The others say that a server is busy, and a busy one may
# take only short prompts for a while.
_MAY_BE_THE_PROMPT = (500, 502)
_NOTHING: Concessions = frozenset()

# Runs the engine on a copy of the attempt, with these concessions, hooks and places.
Trial = Callable[[Concessions, AttemptHooks, Places], object]

# Whether each trial was accepted. Trials can use up a rate limit or the deadline, and with these the next attempt
# goes on where this one stopped.
_verdicts = LRUCache[Hashable, dict[int, bool]](256)
_verdicts_lock = threading.Lock()


class _TrialHooks(AttemptHooks):
    """The hooks of a trial.

    Its model sees only part of the conversation, so it must neither speak to the user nor start a step.
    """

    def __init__(self, of_turn: AttemptHooks, places: Places) -> None:
        super().__init__()
        self._of_turn, self._places = of_turn, places
        self._writing_since: float | None = None
        of_turn.on_cancel(self.cancel)

    def emit(self, event: Text | Restart) -> None:
        if isinstance(event, Text):
            self.model_is_writing()

    def model_is_writing(self) -> None:
        if not self._places.is_near_goal:
            return
        self._writing_since = self._writing_since or time.monotonic()
        if time.monotonic() - self._writing_since > TRIAL_REPLY_SECONDS:
            self.cancel()

    def save(self, step: SavedStep, progress: list[Message]) -> None:
        self.cancel()
        raise failures.cancelled()

    def note(self, step: SavedStep) -> None:
        self._of_turn.note(step)

    def wait_for_step(self, step: SavedStep) -> SavedStep:
        return self._of_turn.wait_for_step(step)

    def read(self, kind: str) -> Json:
        return self._of_turn.read(kind)

    def before_request(self) -> None:
        self._of_turn.before_request()

    def may_spend(self) -> bool:
        return self._of_turn.may_spend()


class Recovery:
    """The search, within one attempt, for a prompt that the server accepts."""

    def __init__(self, run: RunningAttempt, trial: Trial, show: Callable[[Concessions], object]) -> None:
        self._run, self._trial, self._show = run, trial, show
        self._requests = 0
        # What was given up before the window was halved on a guess.
        self._before_halving: Concessions | None = None
        # Whether the session should keep the concessions. It is False after a refusal that may have come only from a
        # busy server.
        self.is_lasting = True
        self._chances = 0

    def after(self, error: EngineError, *, takes_prompt: bool) -> Concessions:
        """Return the concessions for the next request. Raises `error` if changing the prompt cannot help."""
        run, too_long = self._run, error.code == failures.CONTEXT_OVERFLOW
        self._requests += 1
        if self._requests >= MAX_REQUESTS_PER_ATTEMPT or not (
            too_long or (takes_prompt and self._blames(error))
        ):
            raise error
        if too_long and (not takes_prompt or Suspects(run).are_many_and_small()):
            if (start := shrink(run.attempt.history, run.attempt.input, run.window_start)) is not None:
                self._before_halving = (
                    run.concessions if self._before_halving is None else self._before_halving
                )
                return run.concessions | {Concession("start", number=start)}
            if not takes_prompt:
                raise error
        if self._before_halving is not None and too_long:
            # Halving the window did not help, so it is undone. The history may not be to blame at all.
            self._show(self._before_halving)
            self._before_halving = None
        more = self._search(error, too_long)
        # If the search found nothing to give up, the request gets one more try. A fault that comes late in a reply
        # passes every trial, and each reply is paid for.
        self._chances += not more
        if self._chances > 1:
            raise error
        self.is_lasting &= not (more and error.retryable and _status(error) not in _MAY_BE_THE_PROMPT)
        return run.concessions | more

    def _blames(self, error: EngineError) -> bool:
        """Whether the prompt may be the cause of `error`, so that trials are worth making."""
        run = self._run
        # If no model request has failed, the error is from the agent's own code, which can raise HTTP errors too.
        if _is_filtered(error) or not run.places.refused:
            return _is_filtered(error)
        if not error.retryable:
            return _is_refusal(error)
        if not isinstance(error, ProviderError) or error.retry_after is not None:
            return False
        # An outage is the likelier cause, so ordinary retries come first.
        if error.code == "rate_limited":
            return run.attempt.attempt >= run.agent.max_attempts and not run.agent.fallback
        return run.attempt.attempt >= min(2, run.agent.max_attempts)

    def _search(self, error: EngineError, too_long: bool) -> Concessions:
        """Find by trials what more must be given up. Returns nothing if the unchanged prompt is accepted after all."""
        run, suspects = self._run, Suspects(self._run)
        limit = min(self._requests + MAX_TRIALS_PER_REFUSAL, MAX_REQUESTS_PER_ATTEMPT - 1)
        situation = (run.attempt.id, run.name, hash(ascii(run.prompt())))
        with _verdicts_lock:
            # A temporary error proves nothing about a later attempt.
            goes_on = run.attempt.attempt > 1 and not error.retryable
            verdicts = _verdicts[situation] = _verdicts.get(situation, {}) if goes_on else {}

        # Trials that were refused in a way that may have nothing to do with the prompt.
        doubts: dict[Concessions, EngineError] = {}

        def accepts(more: Concessions) -> bool:
            if hash(more) not in verdicts and more not in doubts and more and self._requests < limit:
                refusal = self._ask(more, error)
                if refusal and (refusal.retryable or _status(refusal) != _status(error)):
                    doubts[more] = refusal
                else:
                    verdicts[hash(more)] = refusal is None
            return verdicts.get(hash(more), False)

        groups = suspects.groups(too_long=too_long)
        if not accepts(frozenset(chain(*groups))):
            # Some servers refuse even the fields that they have just sent.
            groups.insert(0, [] if too_long else suspects.form(NO_FIELDS))
            if not groups[0] or not accepts(frozenset(chain(*groups))):
                # If an outage began during the trials, they have not shown the input to be at fault, so the turn is
                # retried.
                is_outage = not error.retryable and run.attempt.attempt == 1
                raise next((each for each in doubts.values() if each.retryable and is_outage), error)
        if not too_long:
            # The first refusal may have been chance, so the unchanged prompt is sent again.
            if not self._ask(_NOTHING, error):
                return _NOTHING
            if accepts(restored := frozenset(suspects.form(UNCLAIMED_FIELDS))):
                return restored
        found = least(groups, accepts)
        # Two refusals may also be chance, from a server that is recovering or a router with one broken provider.
        if not too_long and not self._ask(_NOTHING, error):
            return _NOTHING
        loses_messages = not too_long and any(each.kind in ("start", "exchange") for each in found)
        if error.code != "rate_limited" and (doubts or error.retryable or loses_messages):
            self._confirm(found, doubts, error)
        return found

    def _confirm(
        self, found: Concessions, doubts: dict[Concessions, EngineError], error: EngineError
    ) -> None:
        """Repeat the trials, and trust the result only if the answers are the same. Refused trials cost no tokens."""
        # Each prompt is sent twice in a row, since a balancer may give every second request to a broken server.
        again = [found, found, *doubts, *[_NOTHING, _NOTHING, found] * (2 if error.retryable else 1)]
        for more in again:
            if self._requests + 2 >= MAX_REQUESTS_PER_ATTEMPT:
                self.is_lasting = False
                return
            if (self._ask(more, error) is None) != (more == found):
                if temporary := next((each for each in (error, *doubts.values()) if each.retryable), None):
                    raise temporary
                self.is_lasting = False
                return

    def _ask(self, more: Concessions, refusal: EngineError) -> EngineError | None:
        """Run one trial with these further concessions. Returns its refusal, or None if it is accepted."""
        self._requests += 1
        if self._requests >= MAX_REQUESTS_PER_ATTEMPT:
            return refusal
        places = Places(frozenset(self._run.places.refused))
        hooks = _TrialHooks(self._run.hooks, places)
        try:
            self._trial(self._run.concessions | more, hooks, places)
        except EngineError as error:
            self._run.check_cancelled()
            if error.code == failures.HELD:
                raise
            if places.is_blocked:
                raise refusal from None
            if hooks.cancelled:
                return None
            # llama.cpp has 400 for one fault and 500 for another, but any other temporary error may go away by itself.
            expected = (500, _status(refusal) or 500)
            if error.code == NO_QUOTA or _status(error) == 401:
                raise
            if error.retryable and _status(error) not in expected:
                raise
            if _status(error) or _is_filtered(error) or error.code == failures.CONTEXT_OVERFLOW:
                return error
        return None


def _status(error: EngineError) -> int | None:
    return error.status if isinstance(error, ProviderError) else None


def _is_refusal(error: EngineError) -> bool:
    """Whether the server may have refused the prompt itself.

    That includes 403 and 404, which OpenRouter answers to flagged text, and to an image for a model that takes none.
    """
    return (_status(error) or 0) >= 400 and _status(error) != 401 and error.code != NO_QUOTA


def _is_filtered(error: EngineError) -> bool:
    return isinstance(error, EmptyReply) and error.incomplete == "content_filter"
