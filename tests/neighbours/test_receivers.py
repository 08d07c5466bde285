"""Callback receivers that hang, or refuse one body."""

import socket
from contextlib import ExitStack

import pytest

from tests.support.api import FILES, Api, config
from tests.support.receiver import ALLOW_LOOPBACK, Receiver, answer
from tests.support.waiting import wait_until
from turnlane.worker.loops.jobs import MAX_HELD

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def api(make_module_stack):
    return Api(
        make_module_stack(config(), FILES, env=ALLOW_LOOPBACK | {"TURNLANE_CALLBACK_TIMEOUT_SECONDS": 300})
    )


def test_a_refused_body_is_soon_given_up_and_the_next_is_sent(api):
    with Receiver() as receiver:
        receiver.default = lambda callback: answer(400 if callback.turn["seq"] == 1 else 204)(callback)
        for text in ("first", "second"):
            api.submit("refused", text, callback_url=receiver.url)
        wait_until(receiver.accepted)
    assert [callback.turn["seq"] for callback in receiver.requests] == [1, 1, 1, 2]


def test_one_tenants_hanging_receivers_leave_room_for_anothers(api):
    with ExitStack() as stack, Receiver() as receiver, api.stack.client(api.stack.new_key("hanging")) as http:
        for number in range(MAX_HELD + 20):
            silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            Api(api.stack, http).run(
                f"s{number}", "hi", callback_url=f"http://127.0.0.1:{silent.getsockname()[1]}/"
            )
        wait_until(lambda: api.stack.sql("SELECT count(*) FROM jobs WHERE leased")[0][0] >= MAX_HELD / 2)
        api.submit("good", "hi", callback_url=receiver.url)
        assert wait_until(receiver.accepted)[0].turn["session_id"] == "good"
