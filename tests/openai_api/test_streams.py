import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.openai_api.common_agents import chatting
from tests.openai_api.service import WEATHER, Service, deltas, until_delta
from tests.support.model_server import ModelServer, calls, fail, hang, say
from tests.support.stack import answers_ready
from tests.support.waiting import wait_until

NEVER = threading.Event()


@pytest.fixture(scope="module")
def fragile(make_module_stack):
    """A stack whose processes may be killed. Tests replace those they kill."""
    env = {"TURNLANE_LEASE_SECONDS": 2}
    with ModelServer() as model, Service(make_module_stack(chatting(model), env=env), model) as service:
        yield service


def kinds(events):
    return list(dict.fromkeys(event.type.removeprefix("response.") for event in events))


def test_text_arrives_while_it_is_written_in_the_documented_order(client, model, text):
    model.on(text, say("One tw", release := threading.Event(), "o three"))
    with client.responses.stream(model="chat", input=text) as stream:
        events = until_delta(stream)
        assert deltas(events) == "One "
        release.set()
        events += stream
        assert deltas(events) == stream.get_final_response().output_text == "One two three"
    assert kinds(events) == [
        *("created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done", "completed"),
    ]
    numbers = [event.sequence_number for event in events]
    assert numbers == sorted(set(numbers))


def test_a_finished_stream_resumes_from_every_event_it_sent(client, model, text):
    model.on(text, say("你好, one tw", release := threading.Event(), "o three ", "x" * 40))
    stream = client.responses.create(model="chat", input=text, stream=True, background=True)
    events = until_delta(stream)
    release.set()
    events += stream
    response = events[-1].response
    for count, event in enumerate(events, 1):
        after = event.sequence_number
        rest = list(client.responses.retrieve(response.id, stream=True, starting_after=after))
        assert deltas(events[:count] + rest) == response.output_text
        assert kinds(rest) == kinds(events[count:])
        # This helper asks for everything, and drops what it has.
        with client.responses.stream(response_id=response.id, starting_after=after) as again:
            assert deltas(events[:count] + list(again)) == response.output_text


def test_function_calls_are_streamed(client, model, text):
    model.on(text, calls(("weather", {"day": 1}), ("weather", {"day": 2}), text="Looking."))
    with client.responses.stream(model="chat", input=text, tools=[WEATHER]) as stream:
        done = [event for event in stream if event.type == "response.function_call_arguments.done"]
        output = stream.get_final_response().output
    assert [(event.output_index, event.arguments) for event in done] == [(1, '{"day": 1}'), (2, '{"day": 2}')]
    assert [event.item_id for event in done] == [item.id for item in output[1:]]


def test_the_agents_own_tools_are_hidden_and_its_texts_are_joined(client, model, text):
    model.on(
        text,
        calls(("python_version", {}), text="Let me see"),
        say("It is ", release := threading.Event(), "3"),
    )
    with client.responses.stream(model="tooled", input=text) as stream:
        events = until_delta(stream)
        release.set()
        events += stream
        response = stream.get_final_response()
    assert [item.type for item in response.output] == ["message"]
    assert deltas(events) == response.output_text == "Let me see\n\nIt is 3"


def test_a_failed_stream_ends_with_the_reason(client, model, text):
    model.on(text, fail(400, "Too rude."))
    last = list(client.responses.create(model="chat", input=text, stream=True))[-1]
    assert last.type == "response.failed" and "Too rude." in last.response.error.message


@pytest.mark.slow
def test_a_stream_survives_a_killed_worker(fragile, text):
    stack, client, other = fragile.stack, fragile.client, fragile.unique()
    fragile.model.on(text, say("Lost words ", NEVER), say("A whole ", "new reply."))
    fragile.model.on(other, say("Lost words ", NEVER), calls(("weather", {})))
    with (
        client.responses.stream(model="chat", input=text) as stream,
        client.responses.stream(model="chat", input=other, tools=[WEATHER]) as calling,
    ):
        before = until_delta(stream)
        until_delta(calling)
        stack.workers[-1].kill()
        stack.start_worker()
        after = list(stream)
        response = stream.get_final_response()
        assert [item.type for item in calling.get_final_response().output] == ["function_call"]
    assert (deltas(after), after[0].text, response.output_text) == ("", *["A whole new reply."] * 2)
    resumed = client.responses.retrieve(response.id, stream=True, starting_after=before[-1].sequence_number)
    assert kinds(resumed) == kinds(after)
    assert deltas(client.responses.retrieve(response.id, stream=True)) == response.output_text


@pytest.mark.slow
def test_a_stopping_web_process_doubles_nothing_and_another_resumes(fragile, text):
    web, blocked = fragile.stack.start_web(), fragile.unique()
    fragile.model.on(text, say("One ", release := threading.Event(), "two"))
    fragile.model.on(blocked, hang())
    with fragile.connect(url=web.url) as leaving, ThreadPoolExecutor(1) as pool:
        stream = leaving.responses.create(model="chat", input=text, stream=True)
        events = until_delta(stream)
        blocking = pool.submit(leaving.responses.create, model="chat", input=blocked)
        fragile.model.wait_for_requests(text=blocked)
        web.terminate()
        with pytest.raises(openai.APIError, match="stopping"):
            list(stream)
        resumed = fragile.client.responses.retrieve(
            events[0].response.id, stream=True, starting_after=events[-1].sequence_number
        )
        release.set()
        assert deltas(events + list(resumed)) == "One two"
        with pytest.raises(openai.InternalServerError, match="do not send the request again") as raised:
            blocking.result()
    assert raised.value.response.request.headers["x-stainless-retry-count"] == "0"


@pytest.mark.slow
def test_an_unstored_response_expires_if_web_dies(fragile, text):
    stack = fragile.stack
    fragile.model.on(text, say("One ", release := threading.Event(), "two"))
    with fragile.client.responses.create(model="chat", input=text, stream=True, store=False) as stream:
        until_delta(stream)
        stack.web.kill()
    stack.start_web(wait=False)
    release.set()
    # Brings the expiry forward, if one was set.
    hurry = "UPDATE sessions SET expires_at = now() WHERE expires_at < now() + interval '11 s'"
    wait_until(lambda: not stack.sql(hurry) and not fragile.tables_with(text), interval=0.2)
    wait_until(lambda: answers_ready(stack.url))
