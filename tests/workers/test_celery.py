"""Turnlane as a Celery app: what it publishes, what `celery` sees of it, and the agents' own apps beside it."""

import json
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import redis
from celery import Celery
from celery.worker.control import Panel
from kombu import Producer

from tests.support.api import FILES, Api, config, unique
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until
from turnlane.bus.broker import Broker
from turnlane.bus.outbox import Outbox
from turnlane.bus.wake_ups import WakeUps, shard_queue
from turnlane.core.ids import shard_owner
from turnlane.worker.consumer import REFUSED_COMMANDS

pytestmark = pytest.mark.slow

MAILER = """
import os
from celery import Celery, shared_task

def make_app():
    return Celery("shop", broker=os.environ.get("SHOP_BROKER"), backend=os.environ.get("SHOP_BROKER"))

app = make_app()

@shared_task(name="mail")
def mail():
    raise AssertionError("This ran inside Turnlane.")

def reply(turn):
    if turn.text == "later app":
        return make_app().send_task("mail").id
    if turn.text == "result":
        app.backend.store_result("job", "sent", "SUCCESS")
        return app.AsyncResult("job").get(timeout=30)
    return mail.delay().id if turn.text == "shared task" else app.send_task("mail").id

async def reply_async(turn):
    return reply(turn)
"""
AGENTS = config(
    '[agents.mailer]\nengine = "python"\ntarget = "mailer:reply"',
    '[agents.async_mailer]\nengine = "python"\ntarget = "mailer:reply_async"',
)


def kombu_url(url):
    return url.replace("unix://", "redis+socket://").replace("?db=", "?virtual_host=")


def queued_ids(url):
    with redis.Redis.from_url(url) as client:
        return [json.loads(message)["headers"]["id"] for message in client.lrange("celery", 0, -1)]


def celery(stack, *args):
    command = [Path(sys.executable).with_name("celery"), *args]
    done = subprocess.run(command, env=stack.env, cwd=stack.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ask(stack, group, *args):
    """The one worker's answer. Naming it ends the wait as soon as it has answered."""
    [(worker,)] = stack.sql("SELECT id FROM workers")
    options = ["--json", "--timeout=60", f"--destination=celery@{worker}"]
    answers = json.loads(celery(stack, "-A", "turnlane.cli", group, *options, *args))
    return (answers if group == "inspect" else answers[0])[f"celery@{worker}"]


@pytest.fixture(scope="module")
def shop_url(redis_server):
    return redis_server.new_database()


@pytest.fixture(scope="module")
def api(make_module_stack, redis_server, shop_url):
    # Celery's fallback app reads this file. A task that missed the shop's app must stay on our Redis.
    fallback = f"broker_url = {kombu_url(redis_server.new_database())!r}"
    files = FILES | {"mailer.py": MAILER, "celeryconfig.py": fallback}
    api = Api(make_module_stack(AGENTS, files, concurrency=2, env={"SHOP_BROKER": kombu_url(shop_url)}))
    api.chat(unique(), "the worker is consuming")
    return api


def test_kombu_publishes_a_wake_up_that_a_plain_celery_app_can_read(redis_url, monkeypatch):
    published, publish = [], Producer.publish
    monkeypatch.setattr(Producer, "publish", lambda *args, **kw: published.append(publish(*args, **kw)))
    WakeUps(outbox := Outbox(redis_url)).wake_session(3, 42)
    outbox.close()
    with Celery(broker=kombu_url(redis_url), set_as_current=False).connection_for_read() as connection:
        message = connection.default_channel.basic_get("turnlane.shard.3", no_ack=True)
    assert (len(published), message.headers["task"], message.decode()[0]) == (1, "turnlane.wake_up", [42])


def test_a_burst_of_wake_ups_is_one_task_for_each_worker(redis_url):
    wake_ups = WakeUps(outbox := Outbox(redis_url))
    wake_ups.workers = ("a", "b")
    publish, burst_is_over = outbox.before_sending, threading.Event()
    outbox.before_sending = lambda: (burst_is_over.wait(), publish())
    for shard in range(20):
        wake_ups.wake_session(shard, 100 + shard)
    burst_is_over.set()
    outbox.close()
    with Celery(broker=kombu_url(redis_url), set_as_current=False).connection_for_read() as connection:
        get = connection.default_channel.basic_get
        tasks = {shard: task for shard in range(20) if (task := get(shard_queue(shard), no_ack=True))}
    assert len(tasks) == 2
    for first, task in tasks.items():
        owner = shard_owner(first, ("a", "b"))
        owned = [100 + shard for shard in range(20) if shard_owner(shard, ("a", "b")) == owner]
        assert task.decode()[0] == owned


def test_queues_that_nobody_consumes_are_bounded(redis_url):
    wake_ups = WakeUps(outbox := Outbox(redis_url))
    for session_pk in range(100_000):
        wake_ups.wake_session(0, session_pk)
    outbox.close()
    with redis.Redis.from_url(redis_url) as client:
        assert 1000 <= client.llen("turnlane.shard.0") < 1500


def test_publishing_does_not_wait_for_a_frozen_redis():
    with RedisServer(databases=1) as server:
        server.freeze()
        try:
            outbox = Outbox(server.server.url())
            WakeUps(outbox).wake_session(0, 1)
            wait_until(lambda: outbox.failures)
        finally:
            server.thaw()
        outbox.close()


def test_the_documented_command_finds_the_worker(api):
    page = (Path(__file__).parents[2] / "docs" / "production.md").read_text(encoding="utf-8")
    [arguments] = re.findall(r"^celery (.*)", page, re.M)
    assert "pong" in celery(api.stack, *shlex.split(arguments), "--timeout=3")


def test_a_full_worker_leaves_wake_ups_in_redis_and_shows_its_queues_but_not_its_url(api):
    gate = unique()
    turns = [api.start(unique(), f"gate {gate}") for _ in range(2)]
    wake_ups = WakeUps(outbox := Outbox(api.stack.redis_url))
    # Session 0 never exists. This many take 200 tasks or more, which a worker with a slot runs in a moment.
    for _ in range(6400):
        wake_ups.wake_session(0, 0)
    outbox.close()
    assert ask(api.stack, "inspect", "reserved") == []
    assert "turnlane.shard.63" in [queue["name"] for queue in ask(api.stack, "inspect", "active_queues")]
    stats = ask(api.stack, "inspect", "stats")
    assert stats["total"]["turnlane.wake_up"] > 0
    assert "redis.sock" not in json.dumps([stats, ask(api.stack, "inspect", "conf")])
    with redis.Redis.from_url(api.stack.redis_url) as client:
        assert client.llen(shard_queue(0)) > 0
        api.open_gate(gate)
        assert [api.wait(turn)["status"] for turn in turns] == ["completed"] * 2
        wait_until(lambda: not client.llen(shard_queue(0)))


def test_inspect_still_answers_after_redis_is_flushed_frozen_or_killed(make_stack):
    api = Api(stack := make_stack(config(), FILES, private=True))
    api.chat(unique(), "before")
    stack.redis.flush()
    assert ask(stack, "inspect", "ping") == {"ok": "pong"}
    stack.redis.freeze()
    turn = api.submit(unique(), "during")
    wait_until(lambda: "Redis is not answering" in stack.workers[0].log())
    stack.redis.thaw()
    api.wait(turn)
    assert ask(stack, "inspect", "ping") == {"ok": "pong"}
    stack.redis.restart()
    api.chat(unique(), "after")
    # A broadcast is lost if it is sent before the worker has subscribed again.
    with redis.Redis.from_url(stack.redis_url) as client:
        wait_until(client.pubsub_numpat)
    assert ask(stack, "inspect", "ping") == {"ok": "pong"}


@pytest.mark.parametrize("command", [["shutdown"], ["cancel_consumer", "turnlane.shard.0"]], ids=" ".join)
def test_control_commands_are_refused(api, command):
    assert "SIGTERM" in ask(api.stack, "control", *command)["error"]
    assert api.chat(unique(), "hi") == "0: hi"


def test_no_control_command_of_the_installed_celery_is_left_out():
    assert {name for name, about in Panel.meta.items() if about.type == "control"} == set(REFUSED_COMMANDS)


@pytest.mark.parametrize("agent", ["mailer", "async_mailer"])
@pytest.mark.parametrize("way", ["shared task", "own app", "later app"])
def test_an_agents_task_reaches_its_own_broker(api, shop_url, agent, way):
    assert api.chat(unique(), way, agent=agent) in queued_ids(shop_url)


def test_an_agent_may_wait_for_the_result_of_its_own_task(api):
    assert api.chat(unique(), "result", agent="mailer") == "sent"


def test_celerys_variables_apply_to_the_agents_app_alone(make_stack, redis_server):
    shop_url = redis_server.new_database()
    names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    env = {f"CELERY_{name}": kombu_url(shop_url) for name in names}
    env |= {"CELERY_CONFIG_MODULE": "shop_config", "CELERY_LOADER": "default"}
    # With these settings Turnlane's app would refuse every wake-up.
    files = FILES | {"mailer.py": MAILER, "shop_config.py": "accept_content = ['pickle']"}
    api = Api(make_stack(AGENTS, files, env=env))
    assert [api.chat(unique(), "shared task", agent="mailer")] == queued_ids(shop_url)
    assert ask(api.stack, "inspect", "ping") == {"ok": "pong"}


def test_the_agents_result_backend_is_not_turnlanes(redis_url, monkeypatch):
    monkeypatch.setenv("CELERY_RESULT_BACKEND", kombu_url(redis_url))
    assert Broker(redis_url).backend.as_uri() == "disabled://"
