"""What goes wrong. Each fault ends with the installation able to work again."""

import os
import signal
import time

LEASE_SECONDS = 3


class Faults:
    def __init__(self, stack, chance):
        self._stack = stack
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
        self._stack.redis.restart()

    def flush_redis(self):
        self._stack.redis.flush()

    def freeze_redis(self):
        self._stack.redis.freeze()
        self._outlast_a_lease()
        self._stack.redis.thaw()

    def crash_postgres(self):
        self._stack.postgres.kill()
        self._outlast_a_lease()
        self._stack.postgres.start()

    def _worker(self):
        return self._chance.choice([worker for worker in self._stack.workers if worker.alive])

    def _outlast_a_lease(self):
        time.sleep(LEASE_SECONDS + 1.5)


KINDS = [name for name in vars(Faults) if not name.startswith("_")]


def port_of(web):
    return int(web.url.rpartition(":")[2])
