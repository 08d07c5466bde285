import json
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.engines.attempts import Recorder, assistant, model, python
from tests.support.model_server import calls, say
from turnlane.sdk import ConfigError


class Ticket(BaseModel):
    intent: Literal["refund", "other"]


GOOD = '{"intent": "refund"}'


@pytest.fixture(params=["model", "file"])
def schema(request, tmp_path):
    # As Notepad saves it.
    (tmp_path / "ticket.json").write_text(json.dumps(Ticket.model_json_schema()), encoding="utf-8-sig")
    return Ticket if request.param == "model" else str(tmp_path / "ticket.json")


def test_a_reply_that_fits_is_parsed(server, engine, schema):
    server.script(say(f"```json\n{GOOD}\n```"))
    done = model(server, engine, output_schema=schema).run()
    assert (done.output, done.output_json) == ([assistant(GOOD)], {"intent": "refund"})
    [request] = server.requests
    assert request.body["response_format"]["json_schema"]["schema"] == Ticket.model_json_schema()


@pytest.mark.parametrize("bad", ['{"intent": "ref', '{"intent": "fly"}', "Sure!", '{"intent": NaN}'])
def test_one_repair_is_asked_for_and_only_the_good_reply_is_kept(server, schema, bad):
    ran, hooks = [], Recorder()

    def look():
        ran.append(1)

    server.script(calls(("look", {})), say(bad), say(GOOD))
    done = model(server, output_schema=schema, tools=[look]).run(hooks=hooks)
    assert [message["content"] for message in done.output] == [None, "null", GOOD]
    assert server.requests[2].messages[-2] == assistant(bad)
    assert (ran, hooks.pieces, hooks.tokens()) == ([1], [GOOD], 45)


def test_a_second_misfit_fails_the_turn(server, schema):
    server.default = say('{"intent": "ref', finish_reason="length")
    error = model(server, output_schema=schema).error()
    assert (error.code, error.retryable, len(server.requests)) == ("invalid_output", False, 2)
    assert "max_tokens" in error.message


def test_a_function_is_asked_again_with_its_steps_saved():
    ran = []

    def reply(turn):
        turn.state["runs"] = turn.state.get("runs", 0) + 1
        turn.step("pay", lambda: ran.append(1))
        return GOOD if "cannot be used" in turn.messages[-1]["content"] else "{}"

    done = python(reply, output_schema=Ticket).run()
    assert (done.output_json, done.state, ran) == ({"intent": "refund"}, {"runs": 1}, [1])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "cannot be read"),
        ("{", "not valid JSON"),
        ('{"type": "thing"}', "not a JSON Schema"),
        ('{"$ref": "other.json"}', "another file"),
    ],
)
def test_a_bad_schema_stops_the_start(tmp_path, text, problem):
    if text:
        (tmp_path / "ticket.json").write_text(text)
    with pytest.raises(ConfigError, match=problem):
        python(lambda turn: "", output_schema=str(tmp_path / "ticket.json"))
