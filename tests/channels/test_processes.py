"""Polling, and what kills and restarts do to a channel."""

import socket
import threading

import psutil
import pytest

from tests.channels.test_sending import THREE_PARTS, echo, firsts
from tests.support.api import ok
from tests.support.messaging import AGENTS, FILES, QUICK, Customer, inline, mark, photo
from tests.support.platforms.slack import Slack
from tests.support.platforms.telegram import Telegram
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(make_module_stack):
    with Telegram() as telegram, Telegram() as polled, Slack() as slack:
        tables = [
            telegram.table("shop", "counter", **QUICK),
            polled.table("polled", "counter", poll=True, **QUICK),
            slack.table("socket", "counter", poll=True, **QUICK | {"options.app_token_env": "APP_TOKEN"}),
        ]
        env = telegram.env | slack.env | {"APP_TOKEN": slack.app_token, "TURNLANE_LEASE_SECONDS": 3}
        # An agent's code may do this, and the HTTP library would then log each URL.
        files = {"counter.py": FILES["counter.py"] + "import logging\nlogging.getLogger().setLevel('INFO')\n"}
        stack = make_module_stack("\n".join([AGENTS, *tables]), files, env=env, workers=2)
        stack.platforms = {"shop": telegram, "polled": polled, "socket": slack}
        yield stack
        assert not any(token in stack.logs() for token in (telegram.token, slack.token, slack.app_token))


def health(site, name):
    return next(each for each in ok(site.http.get("/v1/channels"))["data"] if each["id"] == name)


def kill_workers(site):
    for worker in site.workers:
        worker.kill()


def test_one_worker_polls_and_another_takes_over_with_nothing_lost(site):
    ana, cy = Customer(site, "polled"), Customer(site, "socket")
    telegram, slack = ana.platform, cy.platform
    wait_until(lambda: slack.sockets)
    first, twice = ana.message("One"), cy.message("One")
    telegram.updates.append({"update_id": 1, "message": {"from": {"id": 1}}})
    telegram.offer(first)
    envelopes = [slack.offer(twice), slack.offer(twice)]
    ana.has(1), cy.has(1)
    wait_until(lambda: slack.acknowledged == envelopes and not telegram.updates)
    assert (telegram.most_polls, len(slack.sockets)) == (1, 1)
    assert telegram.post(ana.url, first).status_code == 404
    ana.heard(), cy.heard()

    kill_workers(site)
    telegram.offer(first), telegram.offer(ana.message("Two"))
    wait_until(lambda: "No worker is polling" in str(health(site, "polled")["problems"]))
    site.start_worker()
    [old] = wait_until(lambda: list(slack.sockets))
    old.send('{"type": "disconnect", "reason": "refresh_requested"}')
    wait_until(lambda: slack.sockets and old not in slack.sockets)
    slack.offer(cy.message("Two"))
    for each in (ana, cy):
        each.has(2)
        assert each.heard() == ["Re: One", "Re: Two"]
    assert [health(site, name)["status"] for name in ("polled", "socket")] == ["ok", "ok"]


def test_buttons_work_without_a_webhook(site):
    wait_until(lambda: site.platforms["socket"].sockets)
    for ana in (Customer(site, "polled"), Customer(site, "socket")):
        ana.platform.offer(ana.message("refund A7"))
        ana.platform.offer(ana.platform.click(ana.person, ana.has(1)[0].buttons["Yes"]))
        assert ana.has(2)[1].text == "Refunded A7."


def test_a_webhook_that_keeps_a_bot_from_being_polled_is_named(site):
    telegram = site.platforms["polled"]
    telegram.webhook = "https://old.example"
    wait_until(lambda: "webhook is active" in str(health(site, "polled")["problems"]))
    checked = site.cli("channels", "check", "polled")
    assert checked.returncode == 1 and "$TELEGRAM_TOKEN/deleteWebhook" in checked.stderr
    telegram.webhook = ""
    wait_until(lambda: not health(site, "polled")["problems"])


def test_a_kill_during_a_send_leaves_it_unknown_and_one_during_a_download_loses_nothing(site):
    ana, ben, file, held = Customer(site, "shop"), Customer(site, "shop"), photo(), threading.Event()
    ana.platform.script(ana.conversation, None, "hang")
    ana.say(echo(THREE_PARTS))
    ben.say("Look", file=file, held=held)
    ana.has(2)
    wait_until(lambda: ben.platform.downloads)
    kill_workers(site)
    held.set()
    site.start_worker()
    assert firsts(ana.heard()) == ["first", "other", "third"]
    assert "The worker stopped" in ana.inbox()[0]["reason"] and health(site, "shop")["unknown"] == 1
    assert ben.heard() == [f"Re: Look {mark(inline(file))}"]


def test_a_part_that_a_replaced_worker_turns_out_not_to_have_sent_is_not_taken_for_sent(site):
    ana, refuse = Customer(site, "shop"), threading.Event()
    ana.platform.script(ana.conversation, None, lambda: refuse.wait(30) and "429")
    ana.say(echo(THREE_PARTS))
    wait_until(lambda: ana.platform.waiting)
    [stalled] = [worker for worker in site.workers if worker.alive]
    stalled.freeze()
    site.start_worker()
    wait_until(lambda: ana.deliveries(status="unknown"))
    refuse.set()
    stalled.thaw()
    [delivery] = wait_until(lambda: ana.deliveries(status="failed"))
    ana.resend(delivery["id"])
    assert firsts(ana.heard()) == ["first", "third", "other"]


def test_a_reply_whose_worker_froze_while_connecting_has_failed_and_is_in_the_inbox(make_stack):
    # One connection fills this server's queue, so that the next is neither accepted nor refused.
    full = socket.create_server(("127.0.0.1", 0), backlog=0)
    with Telegram() as telegram, full, socket.create_connection(full.getsockname()):
        url = f"http://127.0.0.1:{full.getsockname()[1]}"
        table = telegram.table("shop", "counter", api_url=url, timeout_seconds=3, **QUICK)
        site = make_stack(f"{AGENTS}\n{table}", FILES, env=telegram.env | {"TURNLANE_LEASE_SECONDS": 3})
        ana, [stalled] = Customer(site, "shop", telegram), site.workers
        ana.say("One")
        wait_until(lambda: site.sql("SELECT 1 FROM channel_parts"))
        wait_until(lambda: any(c.status == "SYN_SENT" for c in psutil.Process(stalled.pid).net_connections()))
        stalled.freeze()
        site.start_worker()
        wait_until(lambda: ana.deliveries(status="unknown"))
        stalled.thaw()
        [delivery] = wait_until(lambda: ana.deliveries(status="failed"))
        assert delivery["attempts"][-1]["error"]["code"] == "connection_error"
        assert [item["delivery_id"] for item in ana.inbox()] == [delivery["id"]]


def test_replies_wait_for_a_channel_that_is_gone_and_a_new_agent_takes_over_old_sessions(site):
    ana, config = Customer(site, "shop"), site.folder / "turnlane.toml"
    ana.ask("One")
    before = config.read_text()
    kill_workers(site)
    config.write_text(before.replace("[channels.shop]", '[channels.shop]\ntenant = "another"'))
    site.start_worker()
    ana.reply(ana.id, "Two")
    wait_until(lambda: "no_channel" in str(ana.deliveries(status="pending")))
    kill_workers(site)
    config.write_text(before.replace('agent = "counter"\napi', 'agent = "stand_by"\napi'))
    site.web.kill()
    site.start_web(), site.start_worker()
    ana.say("Three")
    assert ana.heard() == ["Re: One", "Two", "Standing by."]
