"""The base of what the API sends. The client reads these models, and /openapi.json describes them."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, PlainSerializer, WithJsonSchema


def iso(time: datetime | None) -> str | None:
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z") if time else None


IsoTime = Annotated[datetime, PlainSerializer(iso, str, when_used="json")]
OptionalIsoTime = Annotated[datetime | None, PlainSerializer(iso, str | None, when_used="json")]


class Sent(BaseModel):
    """A server sends every field, and a client keeps those that it does not know.

    A callback's body is stored when its turn ends, so a field that is added to a turn needs a default.
    """

    model_config = ConfigDict(
        extra="allow",
        frozen=True,
        json_schema_extra=lambda schema: schema.update(required=list(schema["properties"])),
    )


def one_of(*values: str) -> WithJsonSchema:
    """Lists a field's values in /openapi.json. The client accepts others too, since a later release may add some."""
    return WithJsonSchema({"type": "string", "enum": [*map(str, values)]})
