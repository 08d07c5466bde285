"""What the native routes accept."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field

from turnlane.api.state import state
from turnlane.core import jsonio
from turnlane.core.ids import AllScopes, Owner, Scopes
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order, PageRequest
from turnlane.core.urls import is_http_url
from turnlane.core.validation import ClosedModel

MAX_METADATA_BYTES = 64 * 1024


def _small(metadata: Json) -> Json:
    if len(jsonio.dumps(metadata).encode()) > MAX_METADATA_BYTES:
        raise ValueError(f"is larger than {MAX_METADATA_BYTES // 1024} KiB")
    return metadata


def _http_url(url: str) -> str:
    if not is_http_url(url) or not url.isprintable():
        raise ValueError("should be an http:// or https:// URL")
    return url


def _plausible(time: datetime) -> datetime:
    if not 1970 <= time.year <= 9000:
        raise ValueError("should be in the years 1970 to 9000")
    return time


Metadata = Annotated[Json, AfterValidator(_small)]
CallbackUrl = Annotated[str, Field(max_length=2048), AfterValidator(_http_url)]
Time = Annotated[AwareDatetime, Field(strict=False), AfterValidator(_plausible)]


class Query(ClosedModel):
    model_config = ConfigDict(strict=False, allow_inf_nan=False)


class Page(Query):
    limit: int = Field(default=100, ge=1, le=1000)
    after: str | None = Field(
        default=None, description="The next_cursor of the page before, or the id of an item."
    )
    order: Order = "asc"

    @property
    def page(self) -> PageRequest:
        return PageRequest(self.limit, self.after, self.order)


class AcrossScopes(ClosedModel):
    all_scopes: bool = Field(
        default=False, description="Of every scope of the tenant, whatever the header says."
    )

    def scopes(self, owner: Owner) -> Scopes:
        return AllScopes(owner.tenant) if self.all_scopes else owner


class WithResponses(AcrossScopes):
    include_responses: bool | None = Field(
        default=None, description="Also responses with no conversation. By default, as all_scopes."
    )

    @property
    def wants_responses(self) -> bool:
        return self.all_scopes if self.include_responses is None else self.include_responses


def checked_callback_url(url: str | None) -> str | None:
    if url is not None:
        state().callback_addresses.check_url(url)
    return url
