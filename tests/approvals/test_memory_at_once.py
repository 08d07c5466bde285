"""Sessions that change one scope's memory at once. The service and the harness must agree."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.approvals import desk as agent
from tests.support.api import ok, unique
from tests.support.waiting import wait_until
from turnlane.runtime import retrying
from turnlane.sdk import AgentHarness, RetryLater


class Service:
    def __init__(self, desk):
        self.folder, self.read, self._desk = desk.stack.folder, desk.memory, desk
        self.put, self.delete = desk.client.memory.put, desk.client.memory.delete

    def chat(self, text):
        return self._desk.chat(unique(), text)


class Harness:
    def __init__(self, folder):
        self.folder, self._harness = folder, AgentHarness(agent.reply, scope="ana", max_attempts=1)
        memory = self._harness.memory
        self.read, self.put, self.delete = memory.copy, memory.__setitem__, memory.pop

    def chat(self, text):
        return self._harness.chat(unique(), text)


class Scope:
    """Each turn is in a session of its own."""

    def __init__(self, place, pool):
        self.read, self.put, self.delete = place.read, place.put, place.delete
        self._place, self._pool, self.gates = place, pool, []

    def do(self, *steps):
        return json.loads(self._place.chat(json.dumps(steps)))

    def begin(self, *steps):
        """Runs a turn as far as `...`. What this returns lets it go on, and gives its steps' results."""
        self.gates.append(gate := self._place.folder / unique("gate"))
        text = json.dumps(steps, default=lambda _: ["gate", gate.name])
        reply = self._pool.submit(self._place.chat, text)
        wait_until(gate.with_name(f"at-{gate.name}").exists)
        return lambda: gate.touch() or json.loads(reply.result())


@pytest.fixture(params=["service", "harness"])
def scope(request, tmp_path, monkeypatch):
    place = Service(request.getfixturevalue("desk")) if request.param == "service" else Harness(tmp_path)
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(20) as pool:
        yield (made := Scope(place, pool))
        for gate in made.gates:
            gate.touch()


def outside(*steps):
    return list(steps)


def in_a_step(*steps):
    return [["step", *steps]]


anywhere = pytest.mark.parametrize("where", [outside, in_a_step])


@pytest.mark.slow
def test_twenty_sessions_at_once_count_every_visit_and_keep_every_item(desk):
    gate = unique("gate")
    texts = [json.dumps([["visit"], ["append", "seen", n], ["gate", gate]]) for n in range(20)]
    turns = [desk.submit(unique(), text) for text in texts]
    wait_until(lambda: sum(desk.get(turn)["status"] == "running" for turn in turns) > 3)
    desk.open_gate(gate)
    ended = [desk.wait(turn) for turn in turns]
    assert sorted(json.loads(turn["output_text"])[0] for turn in ended) == list(range(1, 21))
    assert (desk.memory()["visits"], sorted(desk.memory()["seen"])) == (20, list(range(20)))
    assert not any(turn["last_error"] for turn in ended)


@anywhere
def test_overlapping_counts_and_appends_are_all_kept(scope, where):
    scope.put("seen", ["first"])
    waiting = [scope.begin(*where(["visit"], ["append", "seen", name], ...)) for name in "abc"]
    replies = [finish() for finish in reversed(waiting)]
    assert scope.read() == {"visits": 3, "seen": ["first", "c", "b", "a"]}
    assert where is in_a_step or [reply[0] for reply in replies] == [1, 2, 3]


def test_a_turn_that_runs_again_does_not_repeat_its_steps_change(scope):
    finish = scope.begin(["visit"], ["step", ["visit"]], ["visit"], ...)
    scope.do(["visit"])
    assert finish()[2] == 4
    assert scope.read() == {"visits": 4}


@anywhere
@pytest.mark.parametrize("older_ends_first", [True, False])
def test_the_newer_turns_value_stands_whichever_ends_first(scope, where, older_ends_first):
    both = [scope.begin(*where(["memory"], ["set", "town", town], ...)) for town in ("Oslo", "Lima")]
    for finish in both if older_ends_first else both[::-1]:
        finish()
    assert scope.read() == {"town": "Lima"}


@anywhere
def test_an_older_turn_undoes_no_write_or_removal_from_outside(scope, where):
    for key, value in {"town": "Oslo", "phone": "1", "card": "a", "seen": ["x"]}.items():
        scope.put(key, value)
    changes = [["set", "town", "Rome"], ["set", "phone", "2"], ["remove", "card"], ["append", "seen", "y"]]
    finish = scope.begin(*where(*changes, ["set", "own", 1], ...))
    scope.put("town", "Lima"), scope.put("card", "b"), scope.delete("phone"), scope.delete("seen")
    finish()
    assert scope.read() == {"town": "Lima", "card": "b", "own": 1}
    scope.do(["set", "phone", "3"])
    assert scope.read()["phone"] == "3"


def test_an_older_turn_does_not_bring_back_what_a_newer_one_removed(scope):
    scope.put("phone", "1")
    finish = scope.begin(..., ["set", "phone", "2"])
    scope.do(["remove", "phone"])
    finish()
    assert scope.read() == {}


def test_an_append_is_kept_when_a_newer_turn_has_taken_the_list(scope):
    scope.put("orders", ["a"])
    finish = scope.begin(["append", "orders", "b"], ...)
    assert scope.do(["take", "orders"]) == [["a"]]
    finish()
    assert scope.read() == {"orders": ["b"]}


def test_a_turn_may_write_a_key_again_and_again(scope):
    scope.do(
        *in_a_step(["set", "n", 1]), *in_a_step(["remove", "n"]), *in_a_step(["set", "n", 2]), ["set", "n", 3]
    )
    assert scope.read() == {"n": 3}


def test_a_number_that_a_step_sets_without_reading_it_is_not_a_sum(scope):
    scope.put("size", 41)
    finish = scope.begin(["memory"], *in_a_step(["set", "size", 43], ...))
    scope.put("size", 44)
    finish()
    assert scope.read() == {"size": 44}


@pytest.mark.parametrize(
    ("base", "others", "steps", "kept"),
    [
        (10, 15, 7, 12),
        (1.5, 2.0, 1.75, 2.25),
        (10**30, 10**30 + 1, 10**30 + 2, 10**30 + 3),
        ([], [1], [1], [1, 1]),
        ([1, 2], [1, 2, 3], [2, 4], [2, 3, 4]),
        ([[1], None], [None], [[1], None, [2]], [None, [2]]),
        ({"z": 1, "b": 1}, {"z": 1, "b": 1, "y": None}, {"z": 1, "a": 2}, {"z": 1, "y": None, "a": 2}),
        ({"n": 1, "size": 41}, {"n": 2, "size": 44}, {"n": 2, "size": 43}, {"n": 3, "size": 44}),
        ({}, {"tags": ["a"]}, {"tags": ["b"]}, {"tags": ["a", "b"]}),
        ([1], "other", [1, 2], "other"),
    ],
)
def test_a_steps_change_is_laid_over_what_is_stored(scope, base, others, steps, kept):
    scope.put("k", base)
    finish = scope.begin(*in_a_step(["memory"], ["set", "k", steps], ...))
    scope.put("k", others)
    finish()
    assert json.dumps(scope.read()["k"]) == json.dumps(kept)


def test_a_turn_that_only_reads_or_changes_another_key_runs_once(desk):
    turn, go_on = desk.begin(["memory"], ["append", "seen", 1], ...)
    desk.do(["visit"], session=unique())
    go_on()
    assert desk.wait(turn)["attempts"] == 1


def test_a_retry_is_as_old_as_the_turn_that_it_repeats(desk):
    failed = desk.do(["set", "town", "Oslo"], ["fail"])
    desk.client.memory.put("town", "Lima")
    assert desk.wait(ok(desk.http.post(f"/v1/turns/{failed['id']}/retry")))["status"] == "completed"
    assert desk.memory() == {"town": "Lima"}


def test_steps_of_one_turn_that_overlap_count_once_each():
    async def reply(turn):
        all_have_counted = asyncio.Barrier(3)

        async def count():
            turn.memory["visits"] = turn.memory.get("visits", 0) + 1
            await all_have_counted.wait()

        await asyncio.gather(*(turn.astep("count", count) for _ in range(3)))
        if turn.attempt == 1:
            raise RetryLater(after=0)
        return str(turn.memory["visits"])

    harness = AgentHarness(reply, scope="ana")
    assert (harness.chat("s", "hi"), harness.memory) == ("3", {"visits": 3})


def test_a_turn_that_is_always_overtaken_ends_with_its_change_merged(monkeypatch):
    monkeypatch.setattr(retrying, "MAX_OUTDATED_DELAY_SECONDS", 0)

    def reply(turn):
        turn.memory["visits"] += 1
        harness.memory["visits"] += 100
        return str(turn.attempt)

    harness = AgentHarness(reply, scope="ana", max_attempts=1)
    harness.memory["visits"] = 0
    assert harness.chat("s", "hi") == "30"
    assert harness.memory == {"visits": 3001}
