"""What holds for all five stores."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engines.attempts import assistant, calling, result, user
from turnlane.core.errors import InvalidRequest
from turnlane.sdk import HistoryTampered, Session, StoreError, TurnFailed

COUNTER = """
import sys
from turnlane.sdk import AgentHarness

harness = AgentHarness(lambda turn: str(len(turn.history)), store=sys.argv[1])
print(flush=True)
input()
for _ in range(15):
    harness.chat(sys.argv[2], "count")
"""


def count(turn):
    turn.state["turns"] = turn.state.get("turns", 0) + 1
    return str(len(turn.history))


def replies(session):
    return [int(message["content"]) for message in session.messages[1::2]]


def test_the_rules_dialogue_survives_a_restart_and_stays_in_its_session(harness):
    first = harness()
    assert first.chat("alice", "我叫李明") == "你好 李明！我已记住你。"
    assert first.chat("alice", "我住在上海") == "好的，你住在上海。"
    first.close()
    assert harness().chat("alice", "你还记得我吗？") == "李明，我在听，请继续说。"
    assert harness().chat("bob", "你还记得我吗？") == "请告诉我你的名字或你住在哪里，我才能记住。"


def test_the_three_methods_give_copies(harness):
    store = harness().store
    assert (store.get_history("unknown"), store.get_or_create("new")) == ([], Session("new", []))
    store.add_message("new", "user", "a\0")
    store.get_history("new")[0]["content"] = "changed"
    store.get_or_create("new").messages.clear()
    assert list(store.list_sessions()) == [Session("new", [user("a\ufffd")])]
    with pytest.raises(InvalidRequest, match="needs a role"):
        store.add_message("new", "robot", "a")


def test_sessions_are_listed_whole_and_deleted_singly(harness):
    output = [calling("a"), result("a"), assistant("done") | {"unknown": [1.5, None]}]
    state = {"z": 10**30, "a": 1e22}
    names = sorted(["a", "A", "a*", "a/b:c", "李明", "'; --", "x" * 256])
    writer = harness(lambda turn: turn.state.update(state) or output)
    for name in [*names, "gone"]:
        writer.chat(name, "hi")
        writer.store.update(name, metadata={"plan": "pro"})
    writer.store.delete("gone")
    listed = list(harness().store.list_sessions())
    assert listed == [Session(name, [user("hi"), *output], state, {"plan": "pro"}) for name in names]
    assert repr(listed[0].state) == repr(state)


def test_a_failed_turn_stores_nothing(harness):
    def fail(turn):
        turn.state["half"] = True
        yield "half"
        raise ValueError("no")

    with pytest.raises(TurnFailed, match="ValueError: no"):
        harness(fail).chat("s", "hi")
    assert harness().store.get_or_create("s") == Session("s")


def test_threads_on_one_session_take_turns_even_through_two_harnesses(harness):
    both = [harness(count), harness(count)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: both[n % 2].chat(f"s{n % 3}", "count"), range(36)))
    for session in both[0].store.list_sessions():
        assert (replies(session), session.state) == (list(range(0, 24, 2)), {"turns": 12})


def test_sessions_do_not_wait_for_each_other(harness):
    together = threading.Barrier(30, timeout=60)
    shared = harness(lambda turn: str(together.wait()))
    with ThreadPoolExecutor(30) as pool:
        assert len(set(pool.map(lambda n: shared.chat(f"s{n}", "hi"), range(30)))) == 30


@pytest.mark.slow
@pytest.mark.parametrize(
    ("store", "sessions"),
    [("redis", "ss"), ("postgresql", "ss"), ("json", "ab"), ("sqlite", "ab")],
    indirect=["store"],
)
def test_processes_lose_and_mix_no_turns(harness, store, sessions):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", COUNTER, store, name], **pipes) for name in sessions]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda process: process.communicate(b"\n", timeout=120), processes))
    for name in sessions:
        assert replies(harness().store.get_or_create(name)) == list(range(0, 30 * sessions.count(name), 2))


@pytest.mark.parametrize("store", ["json", "sqlite", "redis", "postgresql"], indirect=True)
def test_a_writer_that_lost_its_lock_cannot_overwrite_a_newer_turn(harness):
    agent = harness()
    for _ in range(2):
        with agent.store.turn("s") as stale:
            pass
        agent.chat("s", "newer")
        with pytest.raises(StoreError, match="Another process"):
            agent.store.commit(stale, [user("stale")])
    assert user("stale") not in harness().store.get_history("s")


def test_the_window_is_kept_with_the_session(harness):
    sizes = [harness(count, context={"max_messages": 8}).chat("s", "hi") for _ in range(8)]
    assert sizes == ["0", "2", "4", "6", "2", "4", "6", "2"]
    assert len(harness().store.get_history("s")) == 16


def test_signing_can_be_turned_on_and_its_keys_rotated(harness, monkeypatch):
    harness(count).chat("s", "unsigned")
    signed = harness(count, signing_keys=["old"])
    with pytest.raises(TurnFailed, match=r"Message 1 has no signature.*store\.sign"):
        signed.chat("s", "hi")
    signed.store.sign()
    signed.store.add_message("s", "user", "added", number=1e22)
    rotated = harness(count, signing_keys=["new", "old"])
    assert rotated.chat("s", "hi") == "3"
    rotated.store.sign("s")
    assert harness(count, signing_keys=["new"]).chat("s", "hi") == "5"
    with pytest.raises(HistoryTampered):
        harness(signing_keys=["old"]).store.verify("s")


@pytest.mark.parametrize("store", ["json", "sqlite", "redis", "postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda rows: [rows[0]._replace(message=user("edited")), *rows[1:]], "Message 1 does not match"),
        (lambda rows: rows[:-1], "after message 3 were removed"),
    ],
)
def test_a_changed_history_stops_only_its_own_session(harness, monkeypatch, change, named):
    monkeypatch.setenv("TURNLANE_SIGNING_KEYS", "key")
    agent = harness(count)
    agent.chat("s", "one"), agent.chat("s", "two")
    with agent.store.turn("s") as record:
        rows = change(record.rows)
        agent.store._write(record.from_stored("s", record.head(), rows), record.revision, 0)
    with pytest.raises(TurnFailed, match=named) as raised:
        agent.chat("s", "three")
    assert (raised.value.code, agent.chat("other", "hi")) == ("integrity_error", "0")
