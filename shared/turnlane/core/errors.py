"""Errors that callers can act on. Each has a stable code and says what to do."""


class TurnlaneError(Exception):
    """Base of every error Turnlane raises on purpose. `status` is its HTTP status."""

    status = 500
    type = "server_error"
    code = "server_error"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.param = param
        self.retry_after = retry_after

    def to_dict(self) -> dict[str, str | None]:
        return {"message": self.message, "type": self.type, "param": self.param, "code": self.code}


class InvalidRequest(TurnlaneError):
    status = 400
    type = "invalid_request_error"
    code = "invalid_request"


class TooLarge(InvalidRequest):
    status = 413
    code = "body_too_large"


class Unauthorized(TurnlaneError):
    status = 401
    type = "authentication_error"
    code = "invalid_api_key"


class Forbidden(TurnlaneError):
    status = 403
    type = "permission_error"
    code = "forbidden"


class NotFound(TurnlaneError):
    status = 404
    type = "not_found_error"
    code = "not_found"


class Conflict(TurnlaneError):
    status = 409
    type = "conflict_error"
    code = "conflict"


class Overloaded(TurnlaneError):
    status = 429
    type = "rate_limit_error"
    code = "backlog_full"


def refusal_error(status: int, code: str, message: str) -> TurnlaneError:
    """The error for what an SQL function has refused."""
    return {kind.status: kind for kind in (InvalidRequest, Conflict, Overloaded)}[status](message, code=code)


class Unavailable(TurnlaneError):
    """A server that Turnlane needs did not answer. Trying again later can help."""

    status = 503
    code = "unavailable"


class ConfigError(TurnlaneError):
    """A mistake in the environment or the agents file."""

    code = "invalid_config"


class HistoryTampered(TurnlaneError):
    """A stored message does not match its signature."""

    status = 409
    type = "conflict_error"
    code = "integrity_error"


class EngineError(TurnlaneError):
    """An attempt ended without a reply. It becomes the turn's `error`."""

    type = "engine_error"
    code = "engine_error"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, code=code, retry_after=retry_after)
        self.retryable = retryable


class RetryLater(Exception):
    """Raise from an agent to run the turn again, in `after` seconds or with the usual backoff."""

    def __init__(self, after: float | None = None) -> None:
        super().__init__("The agent asked to be run again later.")
        self.after = after
