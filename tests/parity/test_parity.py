"""Each agent runs natively, with its framework's own persistence, and on Turnlane. Nobody can tell the difference.

The worker is restarted between the turns. `-k langgraph` loads only that framework.
"""

import asyncio
import base64
import random
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pytest
from pydantic import BaseModel

from tests.parity.conversations import CONVERSATIONS, METADATA, NEW_SESSION, PHOTO
from tests.parity.model import Script
from tests.support.api import Api
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.slow

AGENTS = Path(__file__).with_name("agents")
# It is large enough to be stored as a file.
PHOTO_URL = "data:image/png;base64," + base64.b64encode(random.Random(1).randbytes(9000)).decode()


class Shape(NamedTuple):
    engine: str
    agent: str

    def __str__(self):
        return f"{self.engine}-{self.agent}"

    @property
    def module(self):
        return f"parity_{self.engine.replace('-', '_')}"

    def turn(self, number, script):
        """Gives the model its answers. Returns the session, the customer's text and any photo."""
        turns = CONVERSATIONS[self.engine][self.agent]
        text, *answers = turns[number]
        script.answers[str(self)].extend(answers)
        is_second = any(NEW_SESSION in said for said, *_ in turns[: number + 1])
        return f"{self}-{is_second + 1}", text, PHOTO_URL if PHOTO in text else None


class Outcome(NamedTuple):
    # By shape.
    replies: dict
    # By the name of the model.
    requests: dict

    def requests_of(self, shape):
        return {name: sent for name, sent in self.requests.items() if name.partition(".")[0] == str(shape)}


SHAPES = [Shape(engine, agent) for engine, agents in CONVERSATIONS.items() for agent in agents]


@pytest.fixture(scope="module")
def shapes(request):
    return [item.callspec.params["shape"] for item in request.session.items if item.module is request.module]


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture(scope="module")
def natively(server, shapes):
    script = server.default = Script()

    async def talk(shape):
        module = import_module(shape.module)
        program = module.Natively(getattr(module, shape.agent), METADATA)
        replies = [await program.reply(*shape.turn(number, script)) for number in range(5)]
        assert not script.answers[str(shape)], "The conversation has answers that the agent did not ask for."
        return [each.model_dump() if isinstance(each, BaseModel) else each for each in replies]

    async def talk_to_all():
        return await asyncio.gather(*map(talk, shapes), return_exceptions=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODEL_URL", server.url)
        patch.syspath_prepend(AGENTS)
        return Outcome(dict(zip(shapes, asyncio.run(talk_to_all()), strict=True)), script.requests)


@pytest.fixture(scope="module")
def on_turnlane(make_module_stack, server, shapes):
    script = server.default = Script()
    tables = (f'[agents.{s}]\nengine = "{s.engine}"\ntarget = "{s.module}:{s.agent}"' for s in shapes)
    files = {path.name: path.read_text() for path in AGENTS.glob("*.py")}
    stack = make_module_stack("\n".join(tables), files, env={"MODEL_URL": server.url})
    replies = {shape: [] for shape in shapes}
    with stack.client(Turnlane_Scope="ana") as http:
        api = Api(stack, http)

        def submit(shape, session, text, photo):
            parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": photo}}]
            given = [{"role": "user", "content": parts}] if photo else text
            return api.submit(session, given, agent=str(shape), metadata=METADATA)

        for number in range(5):
            if number:
                stack.workers[-1].stop()
                stack.start_worker()
            turns = [submit(shape, *shape.turn(number, script)) for shape in shapes]
            for shape, turn in zip(shapes, map(api.wait, turns), strict=True):
                replies[shape].append(turn["error"] or turn["output_json"] or turn["output_text"])
    return Outcome(replies, script.requests)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_model_gets_the_same_requests_and_the_customer_the_same_replies(natively, on_turnlane, shape):
    if isinstance(expected := natively.replies[shape], BaseException):
        raise expected
    assert on_turnlane.replies[shape] == expected
    sent, wanted = on_turnlane.requests_of(shape), natively.requests_of(shape)
    assert sent.keys() == wanted.keys()
    for name in wanted:
        for number, (request, native) in enumerate(zip(sent[name], wanted[name], strict=True), 1):
            assert request == native, f"request {number} to {name}"
