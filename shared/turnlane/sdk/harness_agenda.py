"""The harness's approvals, schedules, handovers and memory. They are in the process, on a clock that a test moves."""

import base64
import threading
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from turnlane.core.jsonio import Json
from turnlane.engines.steps.effects import of_kind
from turnlane.features.approvals.types import Approval, ApprovalStatus, Decision, no_approval, yes_or_no
from turnlane.features.schedules.types import Schedule, first_time, next_time
from turnlane.runtime.attempt import AttemptInput
from turnlane.sdk.harness_memory import ScopeMemory
from turnlane.sdk.harness_tasks import Tasks


class Asked(NamedTuple):
    approval: Approval
    fingerprint: str
    agent: str
    place: Json | None
    metadata: Json


class Agenda:
    def __init__(self) -> None:
        self.memory = ScopeMemory()
        self.asked: dict[str, Asked] = {}
        self.schedules: dict[tuple[str, str], Schedule] = {}
        # The reason, for each session that is paused because its agent handed it over.
        self.handovers: dict[str, str] = {}
        # For each session whose last reply asked the user to confirm calls: their approvals' prompts.
        self.prompts: dict[str, list[str]] = {}
        # For each session, the data of what its agent has attached, by name.
        self.attachments: dict[str, dict[str, bytes]] = {}
        self.tasks = Tasks()
        self.ahead = timedelta()
        self.lock = threading.RLock()

    def now(self) -> datetime:
        return datetime.now(UTC) + self.ahead

    def read(self, session_id: str, kind: str) -> Json:
        with self.lock:
            if kind == "memory":
                return self.memory.read()
            if kind == "task":
                return self.tasks.counted(session_id)
            return dict.fromkeys(key for session, key in self.schedules if session == session_id)

    def user_wrote(self, session_id: str) -> None:
        with self.lock:
            self.tasks.user_wrote(session_id)
            for name, schedule in list(self.schedules.items()):
                if schedule.session_id == session_id and schedule.unless_user_writes:
                    del self.schedules[name]

    def commit(self, turn: AttemptInput, effects: Json) -> None:
        """Commit the schedules, approvals, handover, tasks and files among `effects`.

        Memory has a `commit` of its own, because that one can refuse.
        """
        with self.lock:
            for key, change in of_kind(effects, "schedule").items():
                if change:
                    self.schedules[turn.session_id, key] = self._new_schedule(turn, change[0])
                else:
                    self.schedules.pop((turn.session_id, key), None)
            for fingerprint, (call,) in of_kind(effects, "approval").items():
                self._ask(turn, fingerprint, call)
            for (reason,) in of_kind(effects, "handover").values():
                self.handovers[turn.session_id] = reason
            for task_id, (wanted,) in of_kind(effects, "task").items():
                self.tasks.add(turn, task_id, wanted, self.now())
            for (file,) in of_kind(effects, "file").values():
                self.attachments.setdefault(turn.session_id, {})[file["filename"]] = base64.b64decode(
                    file["data"]
                )

    def answered_by(self, session_id: str, text: str) -> list[tuple[Asked, ApprovalStatus]]:
        """The approvals that this message decides, if it is a plain yes or no to the last reply's questions."""
        approve, prompts = yes_or_no(text), self.prompts.get(session_id, ())
        if approve is None or session_id in self.handovers:
            return []
        asked = (each for each in self._pending() if each.approval.session_id == session_id)
        return [
            (each, "approved" if approve else "denied") for each in asked if each.approval.prompt in prompts
        ]

    def waits_for(self, session_id: str) -> str | None:
        """Return what the session waits for, apart from its tasks: a person, an approval, a schedule, or None."""
        if session_id in self.handovers:
            return "person"
        if any(each.approval.session_id == session_id for each in self._pending()):
            return "approval"
        return "schedule" if self.read(session_id, "schedule") else None

    def find(self, approval_id: str) -> Asked:
        if approval_id not in self.asked:
            raise no_approval()
        return self.asked[approval_id]

    def settle(
        self, asked: Asked, status: ApprovalStatus, reason: str | None, turn_id: str, edit: Json | None = None
    ) -> Decision:
        old = asked.approval
        marks = {"status": status, "reason": reason, "decided_at": self.now(), "decision_turn_id": turn_id}
        self.asked[old.id] = asked._replace(
            approval=old.model_copy(update=marks | {"approved_arguments": edit})
        )
        decision = Decision(
            id=old.id, tool=old.tool, arguments=old.arguments, status=status, reason=reason, place=asked.place
        )
        return decision if edit is None else decision.with_arguments(edit)

    def take_due(self, until: datetime) -> Asked | Schedule | None:
        """Take the next schedule or expiring approval that is due by `until`, and move the clock to it.

        A schedule is removed, or moved to its next time if it repeats.
        """
        times: list[tuple[datetime, Asked | Schedule]] = [
            (each.at, each) for each in self.schedules.values() if each.session_id not in self.handovers
        ]
        times += [(each.approval.expires_at, each) for each in self._pending()]
        time, due = min(times, key=lambda pair: pair[0], default=(until, None))
        self.ahead += max(min(time, until) - self.now(), timedelta())
        if time > until:
            return None
        if isinstance(due, Schedule):
            del self.schedules[due.session_id, due.key]
            if due.cron and due.timezone:
                following = next_time(due.cron, due.timezone, max(time, self.now()))
                self.schedules[due.session_id, due.key] = due.model_copy(update={"at": following})
        return due

    def _pending(self) -> list[Asked]:
        return [each for each in self.asked.values() if each.approval.status == "pending"]

    def _new_schedule(self, turn: AttemptInput, new: Json) -> Schedule:
        now = self.now()
        return Schedule(
            **{name: new[name] for name in ("key", "event", "cron", "timezone", "unless_user_writes")},
            id=new["key"],
            session_id=turn.session_id,
            at=next_time(new["cron"], new["timezone"], now) if new["cron"] else first_time(new, now),
            metadata=turn.metadata,
            turn_id=turn.id,
            created_at=now,
        )

    def _ask(self, turn: AttemptInput, fingerprint: str, call: Json) -> None:
        if (turn.session_id, fingerprint) in [
            (a.approval.session_id, a.fingerprint) for a in self._pending()
        ]:
            return
        approval = Approval(
            **{name: call[name] for name in ("id", "tool", "arguments", "tool_call_id", "by", "prompt")},
            scope=turn.scope,
            session_id=turn.session_id,
            turn_id=turn.id,
            status="pending",
            expires_at=self.now() + timedelta(seconds=call["seconds"]),
            created_at=self.now(),
        )
        self.asked[approval.id] = Asked(approval, fingerprint, call["agent"], call["place"], turn.metadata)
