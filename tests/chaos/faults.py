"""What goes wrong. Each fault ends with the installation able to work again."""

import os
import signal
import time

from tests.chaos.far_host import FarHost, is_possible
from tests.chaos.standby import DATABASE, socket_folder
from tests.support.waiting import wait_until

# A test cannot wait out the default lease.
SHORT_LEASE = 3


class Faults:
    def __init__(self, stack, pair, chance, redis_outage, lease):
        self._lease = lease
        self._stack = stack
        self._pair = pair
        self._redis_outage = redis_outage
        self._chance = chance

    def kill_worker(self):
        self._worker().kill()
        self._stack.start_worker()

    def kill_web(self):
        web = self._chance.choice([web for web in self._stack.webs if web.alive])
        web.kill()
        self._stack.start_web(port=port_of(web))

    def freeze_worker(self):
        worker = self._worker()
        # With or without its lease keeper.
        worker.freeze() if self._chance.random() < 0.5 else os.kill(worker.pid, signal.SIGSTOP)
        self._outlast_a_lease()
        worker.thaw()

    def replace_worker(self):
        leaving = self._worker()
        self._stack.start_worker()
        leaving.stop()

    def kill_redis(self):
        self._stack.redis.kill()
        # In every stretch of the outage, turns that were submitted within it must be answered.
        until = time.monotonic() + self._redis_outage
        while time.monotonic() < until:
            [(since,)] = self._stack.sql("SELECT now()")
            time.sleep(1)
            answered = "SELECT 1 FROM turns WHERE created_at > %s AND status = 'completed' LIMIT 1"
            wait_until(lambda since=since, answered=answered: self._stack.sql(answered, [since]), 20, 0.5)
        self._stack.redis.start()
        self._redis_outage = min(self._redis_outage, 4)

    def flush_redis(self):
        self._stack.redis.flush()

    def freeze_redis(self):
        self._stack.redis.freeze()
        self._outlast_a_lease()
        self._stack.redis.thaw()

    def crash_postgres(self):
        self._pair.primary.kill()
        self._outlast_a_lease()
        self._pair.primary.start()

    def promote_standby(self):
        self._pair.fail_over()

    def cut_off_worker(self):
        stack = self._stack
        with FarHost() as host:
            database = host.reach(f"{socket_folder(self._pair.primary)}/.s.PGSQL.5432")
            redis = host.reach(stack.redis.server.url().removeprefix("unix://"))
            env = {
                "TURNLANE_DATABASE_URL": f"postgresql://postgres@{database}/{DATABASE}?sslmode=disable",
                "TURNLANE_REDIS_URL": f"redis://{redis}/{stack.redis_url.rpartition('=')[2]}",
            }
            worker = stack.start_worker(env=env, prefix=host.prefix)
            leased = "SELECT 1 FROM sessions JOIN workers ON workers.id = worker WHERE pid = %s"
            wait_until(lambda: stack.sql(leased, [worker.pid]))
            host.lose_packets()
            self._outlast_a_lease()
            host.mend()
            alive = "SELECT 1 FROM workers WHERE pid = %s AND alive_until > now()"
            wait_until(lambda: stack.sql(alive, [worker.pid]))
            worker.stop()

    def _worker(self):
        return self._chance.choice([worker for worker in self._stack.workers if worker.alive])

    def _outlast_a_lease(self):
        time.sleep(self._lease + 1.5)


def kinds():
    return [name for name in vars(Faults) if name[0] != "_" and (name != "cut_off_worker" or is_possible())]


def port_of(web):
    return int(web.url.rpartition(":")[2])
