"""How a framework's run ends: with an output, or with a question."""

from pydantic_core import to_jsonable_python

from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json, clean, clean_text, dumps
from turnlane.core.messages import Message, answer_message, text_of
from turnlane.core.questions import ID_PREFIX, words_of
from turnlane.engines.failures import EmptyReply
from turnlane.engines.frameworks.record import Record, Remember
from turnlane.engines.prompt.sequence import tool_result
from turnlane.engines.running import Reply, RunningAttempt
from turnlane.engines.tools.holding import parse_arguments
from turnlane.engines.tools.outcomes import as_text

_NOT_ASKED = (
    "This call has not run, because another call asked the user a question. Make it again if it is needed."
)


def as_json(value: object) -> object:
    return clean(to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=str))


def with_output(
    run: RunningAttempt,
    output: object,
    records: Remember | None,
    *,
    streamed: str,
    incomplete: str | None = None,
    message: Message | None = None,
) -> Reply:
    """Make the reply from a run's `output`, which is text or a typed value.

    `message` is the model's last message. It is stored, with its provider's fields, if it says just the same.
    """
    if not (text := "" if output is None else clean_text(as_text(output))).strip():
        if run.may_be_silent and not incomplete:
            return Reply([], records=records)
        raise EmptyReply("The agent ended without a reply.", incomplete)
    _show(run, text, streamed)
    if not message or message.get("tool_calls") or message["content"] != text:
        message = {"role": "assistant", "content": text}
    return Reply([message], incomplete, None if isinstance(output, str) else as_json(output), records=records)


def with_question(
    run: RunningAttempt, question: Json, records: Remember, said: str = "", streamed: str = ""
) -> Reply:
    """Make the reply that asks `question`. `said` is a reply that the agent gave before it stopped to ask."""
    value = question["value"]
    # A client that shows only text must not be left with silence.
    texts = [text for text in dict.fromkeys((said, words_of(value))) if text] or [dumps(value)]
    # A framework may give two questions the same id, and a late answer to the first must not answer the second.
    question = question | {"id": new_id(ID_PREFIX)}
    for text in texts:
        _show(run, text, streamed)
    return Reply(
        [{"role": "assistant", "content": text} for text in texts], question=question, records=records
    )


def asking_through(run: RunningAttempt, record: Record, call: Json, value: object = None) -> Reply:
    """Ask the user about a call that the framework leaves to its caller. The answer will be the call's result."""
    if value is None:
        function = call["function"]
        arguments = parse_arguments(function["arguments"]) or {}
        is_text = arguments.keys() == {"question"}
        value = arguments["question"] if is_text else {"tool": function["name"], "arguments": arguments}
    question = {"id": call["id"], "value": as_json(value)}
    known = run.transcript.find(call)
    for other in (run.transcript.unanswered()[1] or {}).get("tool_calls", ()):
        if other is not known and run.transcript.result(other) is None:
            run.transcript.answer(other, _NOT_ASKED)
    so_far = [*answered_calls(record), *run.transcript.all()]
    return with_question(run, question, record.at_question(question, so_far=so_far))


def answered_calls(record: Record) -> list[Message]:
    """The calls and results of the run that asked, the last of which is the answer."""
    if not record.answered:
        return []
    return [
        *record.answered["so_far"],
        tool_result(record.answered["id"], text_of(answer_message(record.answer))),
    ]


def _show(run: RunningAttempt, text: str, streamed: str) -> None:
    if text != streamed:
        run.end_message()
        run.stream(text)
