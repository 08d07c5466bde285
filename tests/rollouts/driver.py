"""The queue with the test as its worker, whose turns can fail and spend tokens."""

from datetime import UTC, datetime

from tests.queue.driver import OWNER, WORKER, Queue
from turnlane.core.ids import new_id
from turnlane.core.pages import PageRequest
from turnlane.core.step import SavedStep
from turnlane.engines.steps.usage import token_counts
from turnlane.features.rollouts.changing import put_rollout, stop_rollout, watch_rollouts
from turnlane.features.rollouts.reading import read_rollout
from turnlane.features.usage.reading import usage_page
from turnlane.queue import workers
from turnlane.queue.finish import Outcome, finish_turn

OLD, NEW = WORKER.agents


def model_call(claim, model="small", cost=0.25):
    return SavedStep(
        id=new_id("step"),
        key=None,
        turn_id=claim.turn_id,
        root_id=claim.root_id,
        attempt=claim.attempt,
        agent=claim.agent,
        kind="model",
        name=model,
        status="completed",
        started_at=datetime.now(UTC).isoformat(),
        usage=token_counts(10, 5),
        cost=cost,
    )


class Site(Queue):
    def serve(self, versions=("v1", "v2")):
        self.sql("DELETE FROM turnlane.workers")
        agents = WORKER.agents[: len(versions)]
        workers.heartbeat(
            self.db, workers.WorkerInfo(WORKER.worker, "host", 1, agents, 8, 600.0, list(versions))
        )

    def finish(self, claim, status="completed", calls=()):
        steps = [model_call(claim, *call) for call in calls]
        finish_turn(self.db, claim, Outcome(status=status, output=[], steps=steps))

    def run(self, session, status="completed", calls=(), **options):
        turn_id = self.submit(session, **options)
        self.finish(self.claim(session), status, calls)
        return turn_id

    def served(self, session):
        return self.turn(self.run(session))["served_by"]

    def roll_out(self, percent, **guards):
        return put_rollout(self, "default", OLD, NEW, percent, guards)

    def rollout(self):
        return read_rollout(self, "default", OLD)

    def stop(self):
        return stop_rollout(self, "default", OLD)

    def watch(self):
        watch_rollouts(self)

    def usage(self, *groups, owner=OWNER, since=None, until=None, **page):
        with self.db.connect() as db:
            return usage_page(db, owner, groups, since, until, PageRequest(**page))["data"]
