"""OpenTelemetry's spans for generative AI, read as conversations."""

import io
import json
from itertools import count

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from tests.transcripts.files import read, said
from turnlane.core.errors import InvalidRequest
from turnlane.tracing.genai import as_attribute

_numbers = count(1)


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


Q1, A1, Q2, A2 = (text(role, f"{role[0]}{n}") for n in (1, 2) for role in ("user", "assistant"))
CALL = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "f", "arguments": {"a": 1}}]}
RESULT = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "r"}]}
PLAIN = ["user: u1", "assistant: a1", "user: u2", "assistant: a2"]
WITH_CALL = [PLAIN[0], "call f {'a': 1}", "f: r", *PLAIN[1:]]


def span(trace, input, output, operation="chat", conversation="c", **more):
    attributes = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": conversation, **more}
    attributes |= {"gen_ai.input.messages": json.dumps(input), "gen_ai.output.messages": json.dumps(output)}
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items() if value]
    number = next(_numbers)
    return {
        "traceId": trace,
        "spanId": f"{number:x}",
        "startTimeUnixNano": f"{number}000000000",
        "attributes": listed,
    }


def batches(*spans):
    """A line for each span, the latest first, as an exporter's order is not that of the starts."""
    return "".join(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [each]}]}]}) + "\n" for each in spans[::-1]
    )


def all_said(data, **options):
    return {each.id: said(each) for each in read(data, **options)}


CONVERSATIONS = {
    "each with all the history": (
        [
            span("t", [Q1], [CALL]),
            span("t", [Q1, CALL, RESULT], [A1]),
            span("u", [Q1, CALL, RESULT, A1, Q2], [A2]),
        ],
        WITH_CALL,
    ),
    "each with only what is new": (
        [span("t", [Q1], [CALL]), span("t", [RESULT], [A1]), span("u", [Q2], [A2])],
        WITH_CALL,
    ),
    "a history without the calls": (
        [span("t", [Q1], [CALL]), span("t", [Q1, CALL, RESULT], [A1]), span("u", [Q1, A1, Q2], [A2])],
        WITH_CALL,
    ),
    "a window": ([span("t", [Q1], [A1]), span("u", [A1, Q2], [A2])], PLAIN),
    "a failed request": ([span("t", [Q1], []), span("t", [Q1], [A1]), span("u", [Q2], [A2])], PLAIN),
    "a reply asked for again": ([span("t", [Q1], [A2]), span("t", [Q1], [A1]), span("u", [Q2], [A2])], PLAIN),
    "the same words twice": ([span("t", [Q1], [A1]), span("u", [Q1], [A1])], PLAIN[:2] * 2),
    "an agent around its model": (
        [
            span("t", [Q1], [A1], "invoke_agent"),
            span("t", [Q1], [A1], conversation=None),
            span("t", [Q2], [A2], "execute_tool"),
        ],
        PLAIN[:2],
    ),
    "an agent that also asks for a title": (
        [
            span("t", [Q1], [A1], "invoke_agent"),
            span("t", [Q1], [A1]),
            span("t", [text("user", "A title?")], [A2]),
        ],
        PLAIN[:2],
    ),
    "instructions": (
        [
            span(
                "t", [Q1], [A1], **{"gen_ai.system_instructions": '[{"type": "text", "content": "Be kind."}]'}
            )
        ],
        ["system: Be kind.", *PLAIN[:2]],
    ),
    "numbered attributes": (
        [
            span(
                "t",
                [],
                [],
                **{
                    f"gen_ai.{side}.0.{key}": value
                    for side, role in (("prompt", "user"), ("completion", "assistant"))
                    for key, value in (("role", role), ("content", f"{role[0]}1"))
                },
            )
        ],
        PLAIN[:2],
    ),
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_spans_are_joined_into_their_conversation(name):
    spans, wanted = CONVERSATIONS[name]
    assert all_said(batches(*spans)) == all_said(batches(*spans, *spans)) == {"c": wanted}


def test_traces_with_no_conversation_id_stay_apart_unless_an_attribute_joins_them():
    data = batches(
        *(
            span(trace, [q], [a], conversation=None, ticket="9")
            for trace, q, a in (("t", Q1, A1), ("u", Q2, A2))
        )
    )
    assert all_said(data) == {"t": PLAIN[:2], "u": PLAIN[2:]}
    assert all_said(data, id_field="ticket") == {"9": PLAIN}


def test_a_side_request_is_not_taken_for_the_user():
    data = batches(span("t", [Q1], [A1]), span("t", [Q2], [A2]))
    with pytest.raises(InvalidRequest, match="--id-field span"):
        read(data)
    assert sorted(all_said(data, id_field="span").values()) == [PLAIN[:2], PLAIN[2:]]


def test_spans_without_their_text_say_so():
    with pytest.raises(InvalidRequest, match="capture of message content"):
        read(batches(span("t", [], [])))
    with pytest.raises(InvalidRequest, match="cut it short"):
        read(batches(span("t", [Q1], [A1])).replace('u1\\"}]}]', ""))


def test_turnlanes_own_spans_are_read_as_the_sdk_prints_them():
    call = {"id": "c", "function": {"name": "f", "arguments": '{"a": 1}'}}
    asked = [{"role": "user", "content": "u1"}]
    output = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "r"},
        {"role": "assistant", "content": "a1"},
    ]
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=(printed := io.StringIO()))))
    for input, made in ((asked, output), ([{"role": "system", "content": "Sent."}], output[2:])):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "s"}
        attributes |= {
            "gen_ai.input.messages": as_attribute(input),
            "gen_ai.output.messages": as_attribute(made, "stop"),
        }
        provider.get_tracer("test").start_span("invoke_agent", attributes=attributes).end()
    assert all_said(printed.getvalue()) == {"s": [*WITH_CALL[:4], "system: Sent.", "assistant: a1"]}
