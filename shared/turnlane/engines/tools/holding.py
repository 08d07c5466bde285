"""The gate's approvals: holding a call for a person, and making it in the turn that carries their decision."""

import hashlib
import threading

from turnlane.core import jsonio
from turnlane.core.errors import EngineError, InvalidRequest
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json
from turnlane.core.step import SavedStep
from turnlane.engines.control import Control
from turnlane.engines.steps.ledger import Ledger
from turnlane.engines.steps.transcript import Transcript, identity, new_call
from turnlane.engines.tools.rules import Rules
from turnlane.features.approvals.types import WAITING, Decider, approved_call_id, prompt_for, prompts_of

BAD_ARGUMENTS = "Error: the arguments are not valid: they must be a JSON object."
AWAITED = "This call has been approved, and has not run yet. Make it again now, with the same arguments."
_REFUSED = "This call has not run: it has just been refused. Do not ask for it again unless the user does."


class NeedsApproval(Exception):
    """Raise from a call's `execute`, before the tool acts, to have the gate hold the call."""


class TurnOver(EngineError):
    """Leaves the agent's code when the turn ends at a call. The turn completes."""

    def __init__(self) -> None:
        super().__init__("The turn ends here, at a call that waits for the user.", code="turn_over")


class Holds:
    """The calls that one attempt has held for approval, and the decision that it carries out."""

    def __init__(self, run: Control, rules: Rules, transcript: Transcript, ledger: Ledger) -> None:
        self._run, self._rules, self._transcript, self._ledger = run, rules, transcript, ledger
        self.waits_for_user = False
        # Set by an engine that cannot reach the approved call's tool. The agent is asked to make the call again.
        self.awaits_approved = False
        self._claimed = threading.Lock()
        self._places: dict[str, Json] = {}
        self.approved = None
        # The call that was decided, and the one that was asked for if staff have changed its arguments.
        self._decided: set[str] = set()
        if decision := run.attempt.decision:
            call = new_call(decision.tool, jsonio.dumps(decision.arguments), approved_call_id(decision.id))
            self._decided = {
                identity({"name": decision.tool, "arguments": jsonio.dumps(arguments)})
                for arguments in (decision.arguments, decision.asked_arguments)
                if arguments is not None
            }
            # Every engine makes the calls that are open at the end of its transcript.
            self.approved = transcript.find(call) if decision.approved else None

    @property
    def approved_result(self) -> str | None:
        return self._transcript.result(self.approved) if self.approved else None

    @property
    def is_approved_call_open(self) -> bool:
        return self.approved is not None and self.approved_result is None

    @property
    def is_turn_over(self) -> bool:
        """Whether the turn ends with no reply: a call waits for the user, or a person has taken the session over."""
        if self.waits_for_user:
            return True
        return self._run.attempt.paused and not self.is_approved_call_open

    @property
    def prompts(self) -> list[str]:
        """What the user is asked, if the turn ends at calls that wait for them."""
        asked = self._ledger.effects.of_kind("approval").values() if self.waits_for_user else ()
        return [] if self._run.attempt.paused else prompts_of(each for (each,) in asked)

    @property
    def approved_place(self) -> Json:
        decision = self._run.attempt.decision
        return (decision and decision.approved and decision.place) or {}

    def note_place(self, call: Json, place: Json) -> None:
        """Keep what the engine needs in order to reach the same tool in a later turn, should the call be held."""
        self._places[identity(call["function"])] = place

    def is_approved(self, call_id: str | None) -> bool:
        if self.approved is None or call_id != self.approved["id"]:
            return False
        # A model can give a later call the same id.
        return self.is_approved_call_open

    def claim_awaited(self, call: Json) -> Json | None:
        """Return the approved call if `call` is the model making it again. Call `release_awaited` once it has ended."""
        is_wanted = self.awaits_approved and call is not self.approved and self.is_approved_call_open
        if is_wanted and identity(call["function"]) in self._decided:
            return self.approved if self._claimed.acquire(blocking=False) else None
        return None

    def release_awaited(self) -> None:
        self._claimed.release()

    def check(self, call: Json, asks: bool) -> None:
        """Raises NeedsApproval if the framework `asks`, `tool_rules` hold this call, or it has just been decided."""
        if asks:
            raise NeedsApproval
        if call is self.approved:
            return
        # The decision stands whatever the rules now say: they may have changed, or be a fallback's.
        if identity(call["function"]) in self._decided and not self.is_approved_call_open:
            raise NeedsApproval
        rule = self._rules.of(call["function"]["name"])
        if not rule.decider:
            return
        arguments = parse_arguments(call["function"]["arguments"])
        if (
            rule.approval_when
            and arguments is not None
            and not self._rules.ask(self._run, rule.approval_when, arguments)
        ):
            return
        raise NeedsApproval

    def hold(self, call: Json, step: SavedStep) -> str:
        """Ask for the approval, and return what the model is told."""
        # Whatever it is told, the call does not run.
        step.held_for, step.unknown_at = "decided", None
        run, name, what = self._run, call["function"]["name"], identity(call["function"])
        if (arguments := parse_arguments(call["function"]["arguments"])) is None:
            return BAD_ARGUMENTS
        if call is self.approved:
            message = f'The tool "{name}" asked for approval again after it was approved, and has not run.'
            raise run.stop(EngineError(message, code="approved_call_not_made"))
        if what in self._decided:
            # A second approval of the same call is how a refund would be paid twice.
            return self.approved_result or _REFUSED
        rule = self._rules.of(name)
        # No customer reads a child session, so its approvals always go to staff.
        by: Decider = "staff" if run.attempt.depth else rule.decider or "staff"
        asked = {"id": new_id("apr"), "agent": run.name, "tool": name, "arguments": arguments, "by": by}
        asked |= {"tool_call_id": call["id"], "seconds": rule.approval_expires_seconds}
        asked["prompt"] = prompt_for(rule.approval_prompt, name, arguments) if by == "user" else None
        fingerprint = hashlib.blake2b(what.encode(), digest_size=16).hexdigest()
        self._ledger.effects.put("approval", fingerprint, asked | {"place": self._places.get(what)})
        step.held_for = by
        return WAITING[by]

    def heard(self, step: SavedStep | None) -> None:
        """Note whether a call waits for the user. Every call's step is passed here, be it saved earlier or new."""
        if step and step.held_for == "user":
            self.waits_for_user = True


def parse_arguments(text: str) -> Json | None:
    try:
        arguments = jsonio.parse(text.strip() or "{}")
    except InvalidRequest:
        return None
    return arguments if isinstance(arguments, dict) else None
