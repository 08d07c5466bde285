"""The events of the two streams, for the OpenAPI document. Each is given as its `event` and its parsed `data`."""

import operator
from functools import reduce
from typing import Any, Literal

from pydantic import BaseModel, Field, RootModel, create_model

from turnlane.features.approvals.types import Approval
from turnlane.features.sessions.types import MessageRow
from turnlane.features.streams.types import ToolCall, ToolResult
from turnlane.features.turns.types import Turn


class Delta(BaseModel):
    text: str


class Replaced(BaseModel):
    turn_id: str = Field(description="The turn that takes their place.")
    turn_ids: list[str] = Field(description="The turns whose messages have left the history.")


class Empty(BaseModel):
    pass


def _union(stream: str, data: dict[str, type[BaseModel]]) -> type[BaseModel]:
    events = []
    for kind, model in data.items():
        fields: Any = {"id": str, "event": Literal.__getitem__(kind), "data": model}
        events.append(create_model(f"{stream}{kind.title().replace('_', '')}Event", **fields))
    return create_model(f"{stream}StreamEvent", __base__=RootModel, root=reduce(operator.or_, events))


_OF_REPLY: dict[str, type[BaseModel]] = {
    "delta": Delta,
    "reset": Empty,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
}
_WITH_TURN_ID = {
    kind: create_model(f"{model.__name__}OfTurn", __base__=model, turn_id=str)
    for kind, model in _OF_REPLY.items()
}

TurnStreamEvent = _union("Turn", {"status": Turn, **_OF_REPLY, "approval": Approval, "done": Turn})
SessionStreamEvent = _union(
    "Session",
    {
        "status": Turn,
        **_WITH_TURN_ID,
        "approval": Approval,
        "message": MessageRow,
        "done": Turn,
        "replaced": Replaced,
        "erased": Empty,
    },
)
