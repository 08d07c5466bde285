"""Every test runs twice: with `Client`, and with `AsyncClient` behind a blocking face."""

import asyncio
import inspect
import os
import pty
import re
import secrets
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.client.faulty_proxy import FaultyProxy
from tests.support.servers import free_port
from tests.support.stack import TURNLANE
from turnlane.sdk import (
    AsyncClient,
    Client,
    ConfigError,
    Conflict,
    InvalidRequest,
    NotFound,
    Turn,
    TurnFailed,
    Unauthorized,
    Unavailable,
    WaitTimeout,
)

REPLY = "one 二\u2028\x1b[2Jthree"


class Awaited:
    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        return Awaited(getattr(self._target, name), self._runner)

    def __call__(self, *args, **kwargs):
        result = self._target(*args, **kwargs)
        if inspect.isasyncgen(result):
            end = object()
            return iter(lambda: self._runner.get_loop().run_until_complete(anext(result, end)), end)
        return self._runner.run(result) if inspect.iscoroutine(result) else Awaited(result, self._runner)


@pytest.fixture(scope="module")
def served(common_stack):
    return common_stack


@pytest.fixture
def proxy(served):
    with FaultyProxy(served.url) as proxy:
        yield proxy


@pytest.fixture(params=[Client, AsyncClient])
def connect(request, served):
    made = []
    scope = f"用户 {secrets.token_hex(4)}"
    with asyncio.Runner() as runner:

        def connect(url=served.url, key=served.key, **options):
            made.append(request.param(url, key, scope=scope, **options))
            return made[-1] if request.param is Client else Awaited(made[-1], runner)

        yield connect
        for client in made:
            client.close() if request.param is Client else runner.run(client.aclose())


@pytest.fixture
def client(connect):
    return connect()


def shown(events):
    text = ""
    for event in events:
        text = "" if event.type == "reset" else text + event.text
    return text


def test_a_session_remembers_and_neither_its_neighbour_nor_another_scope_does(client):
    session = "spaces/李明 ?#%2F/messages"
    assert client.chat(session, "我叫李明") == "你好 李明！我已记住你。"
    assert client.chat(session, "你还记得我吗？") == "李明，我在听，请继续说。"
    assert "请告诉我" in client.chat("spaces", "你还记得我吗？")
    assert "请告诉我" in client.scoped(secrets.token_hex(4)).chat(session, "你还记得我吗？")
    assert {found.id for found in client.sessions.list()} == {session, "spaces"}


def test_lists_are_read_across_pages(client):
    notes = [{"role": "assistant", "content": str(number)} for number in range(450)]
    turn = client.wait(client.sessions.append("a", notes))
    rows = list(client.sessions.messages("a"))
    assert [row.message for row in rows] == notes
    assert [row.message for row in client.sessions.messages("a", after=rows[-2].id)] == notes[-1:]
    assert [found.id for found in client.sessions.turns("a")] == [turn.id]
    assert len(list(client.paginate("/v1/sessions/a/messages", params={"limit": 100}))) == 450


def test_sessions_are_filtered_and_can_be_deleted_while_they_are_listed(client):
    for number in range(6):
        client.sessions.patch(str(number), metadata={"old": number > 0})
    since = datetime.now(UTC) - timedelta(hours=1)
    for session in client.sessions.list(limit=2, metadata={"old": True}, created_after=since):
        client.sessions.delete(session.id)
    assert [session.id for session in client.sessions.list()] == ["0"]


def test_a_session_is_paused_patched_forked_and_erased(client):
    first = client.wait(client.submit("a", "我叫李明", metadata={"from": "sms"}).id)
    assert (first.seq, first.metadata) == (1, {"from": "sms"})
    assert client.sessions.pause("a").paused
    assert client.chat("a", "我住在上海") == ""
    assert not client.sessions.resume("a").paused
    expiry = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    patched = client.sessions.patch("a", state={"n": 1}, expires_at=expiry)
    assert (patched.state, patched.expires_at) == ({"n": 1}, expiry)
    assert client.sessions.patch("a", expires_at=None).expires_at is None
    assert client.sessions.fork("a", "b", turn_id=first.id).id == "b"
    client.sessions.delete("a")
    with pytest.raises(NotFound):
        client.sessions.get("a")
    assert len(list(client.sessions.messages("b"))) == 2


def test_a_failed_turn_raises_and_can_be_retried_once_despite_a_lost_answer(connect, proxy):
    client = connect(proxy.url)
    with pytest.raises(TurnFailed) as failure:
        client.chat("a", "fail", agent="wordy")
    assert failure.value.code == failure.value.turn.error.code
    proxy.faults.append("lose the answer")
    assert client.turns.retry(failure.value.turn).seq == 2
    assert len(list(client.sessions.turns("a"))) == 2


def test_a_wait_that_runs_out_leaves_the_turn_to_be_cancelled(connect, proxy, tmp_path):
    client = connect(proxy.url)
    with pytest.raises(WaitTimeout) as late:
        client.chat("a", f"hold {tmp_path}/never", agent="wordy", timeout=0.1)
    assert not client.turns.get(late.value.turn).is_final
    with pytest.raises(Conflict) as busy:
        client.submit("a", "more", on_busy="reject")
    assert busy.value.code == "session_busy"
    proxy.faults.append("lose the answer")
    assert client.turns.cancel(late.value.turn).status == "cancelled"
    with pytest.raises(TurnFailed, match="cancelled"):
        client.wait(late.value.turn).reply()


def test_a_turn_is_stored_once_however_often_it_is_sent(connect, proxy):
    client = connect(proxy.url)
    proxy.faults.extend(["lose the answer", 503, 429, "lose the answer"])
    assert client.chat("a", "我叫李明") == "你好 李明！我已记住你。"
    assert len({headers["Idempotency-Key"] for headers in proxy.requests[:5]}) == 1
    assert len(list(client.sessions.turns("a"))) == 1
    assert len({client.submit("a", "hi", idempotency_key="短信 1").id for _ in range(2)}) == 1


def test_a_post_with_no_key_is_not_repeated_once_it_may_have_acted(connect, proxy):
    client = connect(proxy.url)
    proxy.faults.extend([429, "lose the answer"])
    with pytest.raises(Unavailable):
        client.request("POST", "/v1/sessions/a/turns", json={"input": "hi"})
    assert len(list(client.sessions.turns("a"))) == 1


def test_a_delete_whose_answer_was_lost_succeeds(connect, proxy):
    client = connect(proxy.url)
    client.chat("a", "hi")
    proxy.faults.append("lose the answer")
    client.sessions.delete("a")
    assert list(client.sessions.list()) == []


def test_mistakes_are_raised_at_once_with_the_servers_words(connect, proxy):
    with pytest.raises(Unauthorized):
        connect(proxy.url, "wrong").chat("a", "hi")
    with pytest.raises(InvalidRequest, match="on_busy"):
        connect(proxy.url).submit("a", "hi", on_bsy="merge")
    with pytest.raises(NotFound):
        list(connect(proxy.url).stream("turn_unknown"))
    with pytest.raises(InvalidRequest, match="session id"):
        connect(proxy.url).sessions.delete("..")
    assert len(proxy.requests) == 3


def test_a_server_that_stays_away_is_named_and_the_key_is_not(connect):
    port = free_port()
    with pytest.raises(Unavailable, match=f"127.0.0.1:{port}") as error:
        connect(f"http://127.0.0.1:{port}", "the-key", retry_seconds=0.2).chat("a", "hi")
    assert "the-key" not in str(error.value)


def test_text_arrives_before_the_turn_ends(client, tmp_path):
    events = []
    for event in client.stream("a", f"hold {tmp_path}/go", agent="wordy"):
        events.append(event)
        if event.type == "delta":
            (tmp_path / "go").touch()
    assert shown(events) == events[-1].turn.output_text == "first " + REPLY


def test_a_stream_cut_after_every_event_ends_with_the_stored_text(connect, client, proxy):
    turn = client.submit("a", "stumble", agent="wordy")
    proxy.faults.extend(["cut", 503, *["cut"] * 50])
    events = list(connect(proxy.url).stream(turn))
    assert shown(events) == events[-1].turn.output_text == REPLY
    assert {event.type for event in events} <= {"status", "delta", "reset", "done"}
    assert proxy.requests[-1]["Last-Event-ID"]
    assert list(client.stream(turn, last_event_id=events[-1].id)) == []


def test_a_cut_session_stream_gives_each_message_once_and_ends_with_the_session(connect, client, proxy):
    client.chat("a", "我叫李明")
    proxy.faults.extend(["cut"] * 4)
    texts = []
    for event in connect(proxy.url).sessions.stream("a"):
        if event.row:
            texts.append(event.row.message["content"])
        if event.type == "done" and event.turn.seq == 1:
            client.sessions.append("a", [{"role": "assistant", "content": "A person here."}])
        elif event.type == "done":
            client.sessions.delete("a")
    assert texts == ["我叫李明", "你好 李明！我已记住你。", "A person here."]
    assert event.type == "erased"


def test_a_reply_of_over_a_megabyte_streams(client):
    assert len(shown(client.stream("a", "big", agent="wordy"))) == 1_500_000


def test_fields_and_statuses_from_a_later_release_are_no_error(client):
    sent = client.request("GET", f"/v1/turns/{client.submit('a', 'hi').id}")
    assert not Turn.model_validate(sent | {"status": "thinking", "invented_later": 1}).is_final


def test_a_client_with_no_server_or_no_key_says_what_to_set():
    with pytest.raises(ConfigError, match="TURNLANE_URL"):
        Client()
    with pytest.raises(ConfigError, match="TURNLANE_API_KEY"):
        Client("http://127.0.0.1:8750")
    with pytest.raises(ConfigError, match="must look like"):
        Client("127.0.0.1:8750", "key")


@pytest.mark.slow
def test_the_examples_in_the_manual_run(served):
    manual = (Path(__file__).parents[2] / "docs/client.md").read_text()
    program = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    done = subprocess.run([sys.executable, "-c", program], env=served.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Hello Alice!" in done.stdout


def test_chat_prints_only_replies_and_goes_on_after_a_failure(served):
    done = served.cli("chat", "--agent", "wordy", input="\ufefffail\r\nstumble\r\n\r\nunread\r\n")
    assert (done.returncode, done.stdout) == (1, REPLY.replace("\x1b", "") + "\n")
    assert "No reply" in done.stderr


@pytest.mark.slow
def test_chat_types_a_reply_out_on_a_terminal(served, tmp_path):
    ours, theirs = pty.openpty()
    command = [*TURNLANE, "chat", "--agent", "wordy"]
    with subprocess.Popen(command, env=served.env, stdin=theirs, stdout=theirs, stderr=theirs) as chat:
        os.close(theirs)

        def read_to(marker, screen=b""):
            while marker not in screen:
                screen += os.read(ours, 4096)

        try:
            read_to(b"> ")
            os.write(ours, f"hold {tmp_path}/go\n".encode())
            read_to(b"first ")
            (tmp_path / "go").touch()
            read_to(b"> ")
            os.write(ours, b"\n")
            assert chat.wait(60) == 0
        finally:
            chat.kill()
            os.close(ours)


@pytest.mark.slow
def test_chat_with_a_store_remembers_and_needs_no_server(served, tmp_path):
    def say(text):
        options = ["--store", f"sqlite:///{tmp_path}/chat.db", "--session", "me"]
        return served.cli("chat", *options, input=text, env={"TURNLANE_URL": ""}, check=True).stdout

    assert say("我叫李明\n") == "你好 李明！我已记住你。\n"
    assert say("你还记得我吗？") == "李明，我在听，请继续说。\n"
    assert not (served.folder / "data").exists()


@pytest.mark.slow
def test_chat_hands_a_session_to_another_agent_only_when_told_to(served):
    chat = ("chat", "--session", "handed over", "--agent")
    served.cli(*chat, "rules", input="hi", check=True)
    assert served.cli(*chat, "rules-en", input="hi").returncode == 1
    assert "Hello Bo" in served.cli(*chat, "rules-en", "--handoff", input="My name is Bo", check=True).stdout


def test_ids_that_are_not_text_are_named(client):
    for mistake in (
        lambda: client.submit(12345, "hi"),
        lambda: client.submit("a", "hi", idempotency_key=0),
        lambda: client.scoped(None),
    ):
        with pytest.raises(InvalidRequest, match="must be text"):
            mistake()
