"""The CPU that a process spends to publish one wake-up, in each way that it could. Run it in a git clone."""

import statistics
import subprocess
import time
from types import ModuleType

import redis

from tests.support.servers import RedisServer
from turnlane.bus.broker import Broker
from turnlane.bus.outbox import Outbox
from turnlane.bus.wake_ups import TASK, WakeUps, shard_queue

FIRST_RELEASE = "e787fc0:shared/turnlane/bus/wake_ups.py"
ROUNDS, WAKE_UPS = 9, 300


def cpu_microseconds(publish):
    started = time.process_time()
    for session_pk in range(1, WAKE_UPS + 1):
        publish(session_pk)
        time.sleep(0.001)  # So that each has a round trip of its own, which is the dearest case.
    return (time.process_time() - started) / WAKE_UPS * 1e6


def main():
    old = ModuleType("old")
    exec(subprocess.check_output(["git", "show", FIRST_RELEASE]), vars(old))
    with RedisServer(databases=1) as server, redis.Redis.from_url(url := server.server.url()) as client:
        outbox, app, queue = Outbox(url), Broker(url), shard_queue(0)
        wake_ups, producer = WakeUps(outbox), app.amqp.Producer(app.connection_for_write())
        ways = {
            "nothing": lambda pk: None,
            "a ready-made message, through the outbox": lambda pk: outbox.send(old.wake_session(0, pk)),
            "kombu's producer, through the outbox": lambda pk: wake_ups.wake_session(0, pk),
            "Celery's `send_task`, on kombu's Redis transport": lambda pk: app.send_task(
                TASK, [pk], queue=queue, producer=producer, ignore_result=True
            ),
        }
        costs = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name, publish in ways.items():
                costs[name].append(cpu_microseconds(publish))
                assert client.delete(queue) or name == "nothing", f"{name} published nothing"
        outbox.close()
    loop = statistics.median(costs.pop("nothing"))
    print("| way | CPU a wake-up, µs: median (range) |\n|---|---|")
    for name, each in costs.items():
        middle, low, high = (pick(each) - loop for pick in (statistics.median, min, max))
        print(f"| {name} | {middle:.0f} ({low:.0f}–{high:.0f}) |")


if __name__ == "__main__":
    main()
