"""A worker's real attempts on a real database, started one at a time, whose tool calls can be held in mid-flight."""

import threading
from dataclasses import dataclass, field

from tests.support.waiting import wait_until
from turnlane.config.agents import Config, PythonAgent
from turnlane.core.ids import new_id
from turnlane.engines.run import AgentRunner
from turnlane.queue import workers
from turnlane.queue.claim import claim_session
from turnlane.sdk import RetryLater, TurnContext
from turnlane.worker.attempt import Attempt
from turnlane.worker.context import WorkerContext

_AGENT = {
    "engine": "python",
    "target": "shop:reply",
    "tools": ["shop:refund", "shop:ship"],
    "max_attempts": 2,
}
CONFIG = Config(
    {
        "desk": PythonAgent(**_AGENT, fallback="spare", tool_rules={"refund": {"approval": "staff"}}),
        "spare": PythonAgent(**_AGENT),
        "billing": PythonAgent(**_AGENT),
    },
    "desk",
)


@dataclass
class Run:
    """One run of a tool."""

    session: str
    tool: str
    order: str
    key: str
    release: threading.Event = field(default_factory=threading.Event)
    finished: bool = False


class SteppedWorker:
    def __init__(self, backend):
        self._backend = backend
        self.runs = []
        # What goes wrong in the next attempt: "hang" in a tool, or "retry" or "raise" "before" or "after" it.
        self.fault = None
        self.attempts = []
        self.hanging = []

        def refund(order: str, turn: TurnContext):
            return self._act("refund", order, turn)

        def ship(order: str, turn: TurnContext):
            return self._act("ship", order, turn)

        self._runner = AgentRunner(
            CONFIG, {"shop:reply": self._reply, "shop:refund": refund, "shop:ship": ship}
        )
        self._start()

    def work(self, session_pk, fault=None):
        """Returns once the attempt has ended, or can go no further by itself."""
        self.fault = fault
        claim = claim_session(self._backend.db, self._context.claimant, session_pk).claim
        if claim is None:
            return
        attempt, hanging = Attempt(self._context, claim, lambda: False), len(self.hanging)
        thread = threading.Thread(target=attempt.run, daemon=True)
        wait_for_step, waiting = attempt._hooks.wait_for_step, threading.Event()

        def note_waiting(step):
            if step.id in self._context.running_calls:
                waiting.set()
            return wait_for_step(step)

        attempt._hooks.wait_for_step = note_waiting
        self.attempts.append((attempt, thread))
        thread.start()
        wait_until(
            lambda: not thread.is_alive() or waiting.is_set() or len(self.hanging) > hanging, 30, 0.002
        )

    def time_out(self):
        for attempt, _ in self.attempts:
            if attempt.deadline:
                attempt.expire()

    def let_calls_finish(self):
        self.fault = None
        for run in self.hanging:
            run.release.set()
        for _, thread in self.attempts:
            thread.join(30)
            assert not thread.is_alive()
        self.attempts, self.hanging = [], []

    def kill(self):
        """Its calls never return, and its attempts write nothing more."""
        for attempt, _ in self.attempts:
            attempt._begin_settling()
            attempt._hooks.cancel()
        workers.retire_worker(self._backend.db, self._context.info.worker)
        self.attempts, self.hanging = [], []
        self._start()

    def _start(self):
        info = workers.WorkerInfo(new_id("worker"), "here", 1, list(CONFIG.agents), 4, 3600.0)
        workers.heartbeat(self._backend.db, info)
        # With no lease to wait out, PostgreSQL's own recent start does not hold a takeover back.
        self._context = WorkerContext(self._backend, self._runner, info._replace(lease=0.0))

    def _act(self, tool, order, turn):
        self.runs.append(run := Run(turn.session_id, tool, order, turn.idempotency_key))
        if self.fault == "hang":
            self.fault = None
            self.hanging.append(run)
            run.release.wait()
        turn.schedule("Follow up.", in_seconds=3600, key=run.key)
        run.finished = True
        return f"{tool} {order} done"

    def _reply(self, turn):
        self._fail("before")
        for line in turn.text.splitlines() if turn.trigger == "message" else ():
            tool, order = line.split()
            turn.call_tool(tool, order=order)
        self._fail("after")
        return f"Answered: {turn.text}"

    def _fail(self, when):
        if self.fault == f"retry {when}":
            raise RetryLater(after=0)
        if self.fault == f"raise {when}":
            raise ValueError("broken")
