"""Routes for usage and the budget."""

import re
from typing import Annotated, Any

from flask import Response
from pydantic import BeforeValidator, Field

from turnlane.api.audit import NO_TEXT, not_audited
from turnlane.api.caller import caller, require_operator
from turnlane.api.inputs import Routes
from turnlane.api.requests import AcrossScopes, Page, Time
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest
from turnlane.features.usage import reading
from turnlane.features.usage.budgets import spent_this_month
from turnlane.features.usage.types import GROUPS, Budget, Group, UsageRow

routes = Routes("usage", __name__, url_prefix="/v1")


def _midnight(value: Any) -> Any:
    return f"{value}T00:00:00Z" if re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)) else value


DayOrTime = Annotated[Time, BeforeValidator(_midnight)]


class UsageQuery(AcrossScopes, Page):
    group_by: str = Field(default="", description=f"Any of {', '.join(GROUPS)}, with commas between.")
    since: DayOrTime | None = None
    until: DayOrTime | None = None

    def groups(self) -> list[Group]:
        known: dict[str, Group] = {name: name for name in GROUPS}
        names = dict.fromkeys(filter(None, map(str.strip, self.group_by.split(","))))
        if names.keys() - known.keys():
            raise InvalidRequest(
                f"group_by takes {', '.join(GROUPS)}, with commas between.", param="group_by"
            )
        return [known[name] for name in names]


@routes.get("/usage")
@routes.query(UsageQuery)
@routes.returns(list_of(UsageRow))
@not_audited(NO_TEXT)
def list_usage(query: UsageQuery) -> Response:
    """Total the turns, tokens and cost of this tenant, or of the scope that the header names."""
    groups = query.groups()
    if "tenant" in groups:
        require_operator()
    if query.since and query.until and query.until < query.since:
        raise InvalidRequest("until is before since.", param="until")
    owner = caller().owner._replace(scope="") if query.all_scopes else caller().owner
    with state().backend.db.connect() as db:
        return json_response(reading.usage_page(db, owner, groups, query.since, query.until, query.page))


@routes.get("/usage/budget")
@routes.returns(Budget)
@not_audited(NO_TEXT)
def get_budget() -> Response:
    """Read the tenant's monthly budget, and what it has spent this month."""
    with state().backend.db.connect() as db:
        return json_response(spent_this_month(db, caller().owner.tenant).model_dump())
