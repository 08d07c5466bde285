"""Waiting for one of a process's scarce places."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import wait_until
from turnlane.process.shares import Shares


def test_those_who_wait_are_served_in_order_and_tenants_take_turns():
    shares, served = Shares(1), []

    def use(name):
        assert shares.take({name[0]: 3}, patience=60)
        served.append(name)
        shares.give_back({name[0]: 3})

    assert shares.take({"a": 3})
    with ThreadPoolExecutor(4) as pool:
        for count, name in enumerate(["a1", "a2", "a3", "b1"], 1):
            pool.submit(use, name)
            wait_until(lambda count=count: sum(map(len, shares._lines.values())) == count)
        shares.give_back({"a": 3})
    assert (served, shares.free) == (["a1", "b1", "a2", "a3"], 1)


def test_one_who_gives_up_waiting_takes_no_place_later():
    shares = Shares(1)
    assert (shares.take({"a": 3}), shares.take({"b": 3}, patience=0.01)) == (True, False)
    shares.give_back({"a": 3})
    assert (shares.free, shares.held) == (1, {})
