"""The base of what the API sends. The client reads these models, and /openapi.json describes them."""

from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer


def iso(time: datetime | None) -> str | None:
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z") if time else None


def _without_null(schema: dict[str, Any]) -> None:
    schema.update(schema.pop("anyOf")[0])
    schema.pop("default", None)


T = TypeVar("T")
# No server sends null here, but programs may build the model with None, as they could in 0.1.0.
NeverSentNull = Annotated[T | None, Field(json_schema_extra=_without_null)]
IsoTime = Annotated[datetime, PlainSerializer(iso, str, when_used="json")]
OptionalIsoTime = Annotated[datetime | None, PlainSerializer(iso, str | None, when_used="json")]


class Sent(BaseModel):
    """A server sends every field. A client keeps those that it does not know, and has defaults for older servers."""

    model_config = ConfigDict(
        extra="allow",
        frozen=True,
        json_schema_extra=lambda schema: schema.update(required=list(schema["properties"])),
    )
