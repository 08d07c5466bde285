"""The one gate for every tool call of every engine. Tools differ only in the `execute` that runs them.

In order, a call gets its saved result, or a replay's recorded one, or is held for approval, or else it is run.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from pydantic_core import to_json

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.step import StepStatus
from turnlane.engines import event_loop, failures
from turnlane.engines.steps.replaced import replaced_call
from turnlane.engines.steps.transcript import identity
from turnlane.engines.tools.holding import NeedsApproval, rule_for

if TYPE_CHECKING:
    from turnlane.engines.running import RunningAttempt

MAX_RESULT_CHARACTERS = 1_000_000
UNKNOWN_OUTCOME = (
    "Error: this call was interrupted, and its outcome is unknown. It may have taken effect, so it will not "
    "be run again. Tell the user that it must be checked."
)
NOT_RECORDED = "Error: this is a replay, and the recording has no result for this call."
_ERASED = "[This call has been made. Its result was deleted.]"


class ToolError(Exception):
    """A failed call, in the words that the model is to get."""


def pass_through(
    run: "RunningAttempt", call: Json, execute: Callable[[], object], *, acts: bool = True, asks: bool = False
) -> str:
    """The result of `call`, which the run's transcript has returned, as the text that the model gets.

    Without `acts`, `execute` only gives a framework's own answer, and so needs no approval.
    With `asks`, the framework wants a person to approve the call.
    """
    text = run.transcript.result(call)
    number = run.transcript.number(call)
    if text is None:
        text = _answer(run, call, number, execute, lambda text: run.transcript.answer(call, text), acts, asks)
    else:
        run.ledger.earlier(run.ledger.key(identity(call["function"]), number))
    return run.holds.heard(text)


def pass_unlisted(
    run: "RunningAttempt", call: Json, number: int, execute: Callable[[], object], *, asks: bool = False
) -> str:
    """For a call made within another step. It is saved, but is no part of the conversation."""
    return run.holds.heard(_answer(run, call, number, execute, lambda _: None, True, asks))


async def apass_through(
    run: "RunningAttempt",
    call: Json,
    execute: Callable[[], Awaitable[object]],
    *,
    acts: bool = True,
    asks: bool = False,
) -> str:
    """For a framework's call, in chat format. A cancel does not stop it: its tool may be running on a thread."""
    loop = event_loop.current()

    def to_its_end() -> object:
        return event_loop.run_to_end(execute(), loop=loop)

    if run.ledger.parent:
        number = run.ledger.count(identity(call["function"]))
        return await event_loop.in_thread(lambda: pass_unlisted(run, call, number, to_its_end, asks=asks))
    known = run.transcript.find(call)
    return run.as_shown(
        await event_loop.in_thread(lambda: pass_through(run, known, to_its_end, acts=acts, asks=asks))
    )


def _answer(
    run: "RunningAttempt",
    call: Json,
    number: int,
    execute: Callable[[], object],
    tell: Callable[[str], None],
    acts: bool,
    asks: bool,
) -> str:
    """`tell` gets the result before the step is saved, so that both are stored together."""
    name, key = call["function"]["name"], run.ledger.key(identity(call["function"]), number)
    if (text := _known_result(run, call, number, key)) is not None:
        tell(text)
        return text
    rule = rule_for(run, call)
    has_effects = bool(rule.at_most_once or rule.approval or call is run.holds.approved)
    if made := replaced_call(run, key, at_most_once=has_effects):
        tell(text := UNKNOWN_OUTCOME if made["result"] is None else made["result"])
        run.ledger.take_over(made, name, key)
        return text
    nested = bool(run.ledger.parent)
    with run.ledger.running("tool", name, key, call) as step:
        try:
            try:
                if acts:
                    run.holds.check(call, asks)
                run.ledger.begin(step)
                text = as_text(execute())
            except NeedsApproval:
                text = run.holds.hold(call, nested)
        except EngineError as error:
            raise run.stop(error) from error.__cause__
        except BaseException as error:
            # A tool that gave up because of a cancel has no result.
            run.check_cancelled()
            text = str(error) if isinstance(error, ToolError) else f"Error: {failures.describe(error)}"
            step.error = EngineError(
                _storable(text)[: failures.MAX_REASON_LENGTH], code="tool_error"
            ).to_dict()
        text = step.result = _storable(text)
        tell(text)
    return text


def _known_result(run: "RunningAttempt", call: Json, number: int, key: str) -> str | None:
    saved = run.ledger.earlier(key)
    if saved and saved.status != StepStatus.INTERRUPTED:
        return _ERASED if saved.result is None else str(saved.result)
    if run.attempt.recorded_tools is not None:
        wanted = identity(call["function"])
        results = [item["result"] for item in run.attempt.recorded_tools if identity(item) == wanted]
        # The second of two equal calls gets the second recorded result, as a poll for a status needs.
        return _storable(as_text(results[min(number, len(results) - 1)])) if results else NOT_RECORDED
    if rule_for(run, call).at_most_once and run.ledger.has_unknown_outcome(key):
        return UNKNOWN_OUTCOME
    return None


def as_text(result: object) -> str:
    try:
        return result if isinstance(result, str) else to_json(result, fallback=str).decode()
    except ValueError:
        # The tool did its work, so the model must not be told that it failed.
        return repr(result)


def _storable(text: str) -> str:
    if len(text) > MAX_RESULT_CHARACTERS:
        text = f"{text[:MAX_RESULT_CHARACTERS]}\n[cut here: the result had {len(text):,} characters]"
    return clean_text(text)
