"""Routes for rollouts. They are the tenant's, whatever the scope."""

from flask import Response
from pydantic import BaseModel, Field

from turnlane.api.audit import NO_TEXT, audited, audited_read, not_audited
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.requests import Page
from turnlane.api.responses import json_response, json_text
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.validation import ClosedModel
from turnlane.features.rollouts import changing, reading
from turnlane.features.rollouts.types import Rollout, RolloutSamples

routes = Routes("rollouts", __name__, url_prefix="/v1")


class NewRollout(ClosedModel):
    to: str = Field(description="The candidate.")
    percent: float = Field(ge=0, le=100, description="Of the agent's sessions.")
    max_failure_rate: float | None = Field(default=None, ge=0, le=1, description="0.05 is 5%.")
    gate: str | None = Field(
        default=None, min_length=1, description="The id of a replay that has to have passed."
    )
    min_score: float | None = Field(default=None, ge=0, le=1)
    only_if: changing.Standing | None = Field(
        default=None, description="Refuse with 409 unless the agent's rollout is so."
    )


@routes.put("/rollouts/<agent>")
@routes.body(NewRollout)
@routes.returns(Rollout)
@audited("rollout.set")
def put_rollout(agent: str, body: NewRollout) -> Response:
    """Start a rollout, or change a running one. That keeps the guards that are left out; null removes one."""
    guards = body.model_dump(exclude_unset=True, exclude={"to", "percent", "only_if"})
    tenant = caller().owner.tenant
    return _sent(
        changing.put_rollout(state().backend, tenant, agent, body.to, body.percent, guards, body.only_if)
    )


@routes.get("/rollouts")
@routes.query(Page)
@routes.returns(list_of(Rollout))
@not_audited(NO_TEXT)
def list_rollouts(query: Page) -> Response:
    """List each agent's latest rollout."""
    return json_response(reading.list_rollouts(state().backend, caller().owner.tenant, query.page))


@routes.get("/rollouts/<agent>")
@routes.returns(Rollout)
@not_audited(NO_TEXT)
def get_rollout(agent: str) -> Response:
    """Read a rollout, with its arms side by side."""
    return _sent(reading.read_rollout(state().backend, caller().owner.tenant, agent))


@routes.get("/rollouts/<agent>/samples")
@routes.returns(RolloutSamples)
@audited_read("rollout.read")
def list_rollout_samples(agent: str) -> Response:
    """Read a rollout's arms over time."""
    return _sent(reading.rollout_samples(state().backend, caller().owner.tenant, agent))


@routes.delete("/rollouts/<agent>")
@routes.returns(Rollout)
@audited("rollout.stopped")
def stop_rollout(agent: str) -> Response:
    """Stop a rollout. Every session goes back to the agent, and the figures stay. Safe to repeat."""
    return _sent(changing.stop_rollout(state().backend, caller().owner.tenant, agent))


def _sent(model: BaseModel) -> Response:
    return json_text(model.model_dump_json())
