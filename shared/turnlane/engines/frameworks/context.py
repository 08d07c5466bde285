"""The object that a framework passes to an agent's tools, and the ids that tell one customer from another."""

import hashlib
import inspect
from contextlib import suppress
from typing import Any, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from typing_extensions import is_typeddict

from turnlane.core.errors import EngineError
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.core.jsonio import Json, copy_json
from turnlane.core.validation import first_problem
from turnlane.engines.control import Control
from turnlane.runtime.attempt import AttemptInput
from turnlane.runtime.turn_context import TurnContext


def given_values(attempt: AttemptInput) -> Json:
    """Return the session's metadata with the turn's laid over it.

    There is always a `user_id`, and no two customers share its default.
    """
    values: Json = copy_json(attempt.session_metadata | attempt.metadata)
    if values.get("user_id") in (None, ""):
        own = attempt.origin_id or attempt.first_ids.get("session_id", attempt.session_id)
        session, mark = ("", "") if attempt.scope else (own, attempt.id_mark)
        values["user_id"] = f"{mark}user_{_digest(attempt.tenant, attempt.scope, session)}"
    return values


def thread_id(attempt: AttemptInput) -> str:
    """Return an id for the session that no other session has.

    Agents keep data under it, and a session's own id is unique only within its tenant and scope.
    """
    session_id = attempt.shown_id("session_id")
    if (attempt.tenant, attempt.scope) == (DEFAULT_TENANT, ""):
        return session_id
    return f"{session_id}@{_digest(attempt.tenant, attempt.scope)}"


def takes_the_turn(wanted: object) -> bool:
    return wanted in (None, type(None), object, Any, TurnContext)


def build_context(run: Control, wanted: Any) -> object:
    """Build an object of the type that the agent declares, filling its fields from the metadata by name."""
    if takes_the_turn(wanted):
        return run.turn
    values, kind = given_values(run.attempt), get_origin(wanted) or wanted
    if kind is dict:
        return values
    try:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            names = {name for key, field in kind.model_fields.items() for name in (key, field.alias)}
            return kind.model_validate({name: values[name] for name in values if name in names}, by_name=True)
        return _by_fields(run, kind, values)
    except ValidationError as error:
        problem = " ".join(first_problem(error))
    except (TypeError, ValueError, NameError) as error:
        problem = str(error)
    message = (
        f"The agent's context, a {getattr(kind, '__name__', kind)}, cannot be made from the metadata: "
        f"{problem.rstrip('.')}. Put its fields in the session's metadata, or set the agent's make_context."
    )
    raise EngineError(message, code="invalid_context")


def field_types(kind: type) -> dict[str, Any]:
    with suppress(NameError, TypeError):
        return get_type_hints(getattr(kind, "__init__", kind)) | get_type_hints(kind)
    return {}


def as_type(hint: Any, value: object) -> Any:
    return TypeAdapter(tuple[hint], config=ConfigDict(arbitrary_types_allowed=True)).validate_python(
        (value,)
    )[0]


def _by_fields(run: Control, kind: Any, values: Json) -> object:
    hints = field_types(kind)
    if is_typeddict(kind):
        fields = {name: name in kind.__required_keys__ for name in kind.__annotations__}
    else:
        parameters = inspect.signature(kind).parameters.values()
        fields = {
            p.name: p.default is p.empty
            for p in parameters
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
    if not fields and kind.__module__ == "builtins":
        raise TypeError("it has no fields")
    given = {}
    for name, is_required in fields.items():
        if hints.get(name) is TurnContext:
            given[name] = run.turn
        elif name in values:
            try:
                given[name] = as_type(hints.get(name, Any), values[name])
            except ValidationError as error:
                raise ValueError(f"{name} {first_problem(error)[1]}") from None
        elif is_required:
            raise ValueError(f"{name} is missing")
    return kind(**given)


def _digest(*names: str) -> str:
    return hashlib.blake2b(ascii(names).encode(), digest_size=12).hexdigest()
