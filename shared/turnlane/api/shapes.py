"""What the native routes return, for the OpenAPI document."""

from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from turnlane.core.jsonio import Json
from turnlane.core.turn import Problem


class Error(BaseModel):
    error: Problem


@cache
def list_of(item: Any, name: str = "") -> type[BaseModel]:
    fields: Json = {
        "object": Literal["list"],
        "first_id": str | None,
        "last_id": str | None,
        "has_more": bool,
        "next_cursor": (
            str | None,
            Field(description="Send it as `after` for the next page. Null on the last."),
        ),
    }
    return create_model(f"{name or item.__name__}List", data=list[item], **fields)


class Deleted(BaseModel):
    id: str
    object: str
    deleted: bool
