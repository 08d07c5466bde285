"""A typed Python function as a tool: its schema for the model, and one call of it."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import Json
from turnlane.core.validation import first_problem
from turnlane.engines import event_loop
from turnlane.engines.control import Control
from turnlane.engines.failures import describe
from turnlane.engines.tools import handing_over, remembering
from turnlane.engines.tools.outcomes import ToolError
from turnlane.runtime.turn_context import TurnContext


class _Untitled(GenerateJsonSchema):
    """Leaves titles out of a schema. They repeat the names, and cost tokens in every request."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class FunctionTool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ConfigError(f"tool {function!r} needs a name of 1 to 64 ASCII letters, digits or _.")
        self._function = function
        # Turnlane's own tools act only through effects, which commit with their result.
        self.repeatable = self.is_built_in = function in (*remembering.TOOLS, handing_over.hand_over)
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
            self._parameters = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
            # Aliases let a parameter have a name that pydantic keeps for itself, such as `schema`.
            fields: Json = {f"arg_{p.name}": _field(p) for p in self._parameters if not _is_turn(p)}
            self._arguments = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
            schema = self._arguments.model_json_schema(schema_generator=_Untitled)
        except Exception as error:
            reason = describe(error).partition(". ")[0]
            raise ConfigError(
                f'tool "{self.name}": no schema can be made from its signature ({reason}). Give each '
                "parameter a type that JSON can express, or TurnContext, and import it in that module."
            ) from error
        del schema["title"]
        self.definition: Json = {
            "type": "function",
            "function": {
                "name": self.name,
                "description": inspect.getdoc(function) or "",
                "parameters": schema,
            },
        }

    def check(self, arguments: str) -> object:
        """Parse a call's arguments. Raises ToolError if they do not fit."""
        try:
            return self._arguments.model_validate_json(arguments.strip() or "{}")
        except ValidationError as error:
            problem = " ".join(first_problem(error)).strip()
            raise ToolError(f"Error: the arguments are not valid: {problem}") from None

    def call(self, arguments: str, run: Control) -> object:
        given = self.check(arguments)
        values = [(p, run.turn if _is_turn(p) else getattr(given, f"arg_{p.name}")) for p in self._parameters]
        result = self._function(
            *(value for p, value in values if p.kind is p.POSITIONAL_ONLY),
            **{p.name: value for p, value in values if p.kind is not p.POSITIONAL_ONLY},
        )
        return event_loop.run_to_end(result, run.hooks) if inspect.isawaitable(result) else result


def _is_turn(parameter: inspect.Parameter) -> bool:
    return parameter.annotation is TurnContext or TurnContext in get_args(parameter.annotation)


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    settings: Json = {"alias": parameter.name}
    if get_origin(annotation) is Annotated and isinstance(note := get_args(annotation)[-1], str):
        settings["description"] = note
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[annotation, Field(**settings)], default
