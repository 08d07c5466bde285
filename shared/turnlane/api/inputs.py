"""Reading requests. `body` and `query` validate, and describe what they take in the OpenAPI document."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from apiflask import APIBlueprint
from flask import current_app, request
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import RequestEntityTooLarge

from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_name
from turnlane.core.validation import first_problem

MAX_BODY_BYTES = 20 * 1024 * 1024

Model = TypeVar("Model", bound=BaseModel)
View = Callable[..., Any]


def validate(model: type[Model], data: object) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        param, problem = first_problem(error)
        raise InvalidRequest(f"{param or 'The request body'} {problem}", param=param or None) from None


def read_body() -> Any:
    """The body as JSON, whatever its Content-Type says. An empty body is an empty object."""
    # A chunked body is cut off at the limit without an error, so one byte more is let in to show it.
    request.max_content_length = MAX_BODY_BYTES + 1
    raw = request.get_data()
    if len(raw) > MAX_BODY_BYTES:
        raise RequestEntityTooLarge
    return jsonio.parse(raw) if raw else {}


def idempotency_key() -> str | None:
    key = request.environ.get("HTTP_IDEMPOTENCY_KEY")
    if key is None:
        return None
    text = key.encode("latin-1").decode(errors="backslashreplace")
    return check_name(text, "An Idempotency-Key", "Idempotency-Key")


def _read_query() -> dict[str, str]:
    return {jsonio.clean_text(name): jsonio.clean_text(value) for name, value in request.args.items()}


class _NoQuery(BaseModel, extra="forbid"):
    pass


def refuse_stray_query() -> None:
    """Refuse query parameters on a native route that takes none. `DELETE ...?dry_run=1` must not erase anything."""
    if request.environ.get("QUERY_STRING"):
        view = current_app.view_functions[request.endpoint or ""]
        if not vars(view).get("takes_query"):
            validate(_NoQuery, _read_query())


class Routes(APIBlueprint):
    def body(self, model: type[BaseModel]) -> Callable[[View], View]:
        return self._takes(model, "json", "body", read_body)

    def query(self, model: type[BaseModel]) -> Callable[[View], View]:
        return self._takes(model, "query", "query", _read_query)

    def returns(self, model: type[BaseModel], status: int = 200) -> Callable[[View], View]:
        """Describe the response in the OpenAPI document, without validating it.

        Views send JSON that is ready, and a test checks it against the model.
        """
        return lambda view: _described_only(view, self.output(model, status_code=status))

    def sends(self, content_type: str) -> Callable[[View], View]:
        """Describes a 200 response that is not JSON."""
        responses: Any = {"200": {"description": "Success.", "content": {content_type: {}}}}
        return self.doc(responses=responses)

    def streams(self, event: type[BaseModel]) -> Callable[[View], View]:
        """Describes a 200 response of server-sent events."""
        return lambda view: _described_only(view, self.output(event, content_type="text/event-stream"))

    def _takes(
        self, model: type[BaseModel], place: str, name: str, read: Callable[[], Any]
    ) -> Callable[[View], View]:
        def decorate(view: View) -> View:
            # APIFlask's own validation would lose which field is wrong, and let NaN and NUL through.
            @wraps(self.input(model, location=place)(view))
            def checked(**arguments: Any) -> Any:
                return view(**arguments, **{name: validate(model, read())})

            vars(checked)[f"takes_{name}"] = True
            return checked

        return decorate


def _described_only(view: View, decorator: Callable[[View], View]) -> View:
    """The view with the description that one of APIFlask's decorators gives it, and without its behaviour."""

    @wraps(decorator(view))
    def described(**arguments: Any) -> Any:
        return view(**arguments)

    return described
