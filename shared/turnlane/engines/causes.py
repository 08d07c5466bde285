"""What an exception from a framework, an SDK or an agent's own HTTP client means for the turn."""

from collections.abc import Iterator, Mapping
from email.message import Message as UrllibHeaders

from turnlane.core.errors import EngineError, RetryLater, TurnlaneError
from turnlane.core.jsonio import Json, clean_text
from turnlane.engines import provider_errors
from turnlane.engines.failures import as_seconds, describe
from turnlane.runtime.retrying import NO_QUOTA
from turnlane.runtime.secrets import Secrets, SecretUnavailable

# Connection errors are known by their class's name, since the libraries share no class. These are the names in
# OpenAI's and Anthropic's SDKs, httpx, aiohttp, requests and botocore.
_CONNECTION_ERRORS = {
    "APIConnectionError",
    "TransportError",
    "ClientConnectionError",
    "ConnectionError",
    "Timeout",
    "ReadTimeoutError",
}
# The classes of errors that arrive within a stream. They have no status, or the stream's 200.
_STREAM_ERRORS = {"APIError", "EventStreamError"}


def stored(error: BaseException, secrets: Secrets | None = None) -> Json:
    """The error in the form that is stored on a step or a turn."""
    known = error if isinstance(error, TurnlaneError) else from_own_code(error)
    message = known.message if secrets is None else secrets.hide_in_error(known.message)
    return known.to_dict() | {"message": clean_text(message[:4000])}


def from_own_code(error: BaseException) -> EngineError:
    """Turn an exception of the agent's own code into the attempt's error.

    Such code may call any server, so only a temporary error or an empty balance is taken for a model provider's.
    """
    found = known_cause(error)
    is_ours = isinstance(error, RetryLater | SecretUnavailable)
    return (
        found
        if found and (is_ours or found.retryable or found.code == NO_QUOTA)
        else EngineError(describe(error))
    )


def known_cause(error: BaseException) -> EngineError | None:
    """Return the error that an exception stands for, or None if it is of no known kind.

    Frameworks wrap their provider's error, so its causes are searched too.
    """
    causes = list(_causes(error))
    for cause in causes:
        if found := _read(cause):
            return found
    # LangChain's own verdict, for a provider whose errors are not known here.
    if any(getattr(cause, "is_retryable", None) is True for cause in causes):
        return provider_errors.unavailable(describe(error))
    return None


def _read(error: BaseException) -> EngineError | None:
    if isinstance(error, EngineError):
        return error
    if isinstance(error, RetryLater):
        return EngineError(
            str(error), code="retry_later", retryable=True, retry_after=as_seconds(error.after)
        )
    if isinstance(error, SecretUnavailable):
        return EngineError(error.message, code=error.code)
    if isinstance(error, TurnlaneError):
        # Turnlane's own errors have a `status` too, which must not be taken for a model server's.
        return None
    kinds, response = {kind.__name__ for kind in type(error).__mro__}, getattr(error, "response", None)
    detail = getattr(error, "body", None) or describe(error)
    if status := _status(error, response):
        return provider_errors.from_status(status, detail, _headers(error))
    if kinds & _CONNECTION_ERRORS:
        return provider_errors.unavailable(f"The connection to the model server failed ({describe(error)}).")
    if kinds & _STREAM_ERRORS and (hasattr(error, "body") or isinstance(response, dict)):
        return provider_errors.from_event(detail, None)
    return None


def _status(error: BaseException, response: object) -> int | None:
    if isinstance(response, dict):
        # botocore's throttling can have the status 400.
        is_throttled = "throttl" in str(response.get("Error", {}).get("Code")).lower()
        found = [429 if is_throttled else response.get("ResponseMetadata", {}).get("HTTPStatusCode")]
    else:
        # Google's SDK and urllib call it `code`, and aiohttp `status`.
        found = [getattr(error, name, None) for name in ("status_code", "code", "status")]
        found.append(getattr(response, "status_code", None))
    return next((each for each in found if isinstance(each, int) and 400 <= each <= 599), None)


def _headers(error: BaseException) -> Mapping[str, str]:
    holders = (holder for cause in _causes(error) for holder in (getattr(cause, "response", None), cause))
    found = (getattr(holder, "headers", None) for holder in holders)
    headers = next((each for each in found if isinstance(each, Mapping | UrllibHeaders)), {})
    return {str(name).lower(): value for name, value in headers.items()}


def _causes(error: BaseException, depth: int = 0) -> Iterator[BaseException]:
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    # urllib keeps a failed connection in `reason`.
    for cause in (*members, error.__cause__, getattr(error, "reason", None)) if depth < 8 else ():
        if isinstance(cause, BaseException):
            yield from _causes(cause, depth + 1)
