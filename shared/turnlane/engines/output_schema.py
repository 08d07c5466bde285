"""An agent's `output_schema`: the reply must be JSON that fits a pydantic model or a JSON Schema file."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from turnlane.core import jsonio
from turnlane.core.errors import ConfigError, InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.validation import first_problem
from turnlane.engines.failures import MAX_REASON_LENGTH, describe
from turnlane.engines.imports import Importer, require_extra

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Misfit(Exception):
    """A reply does not match the schema. The message says why."""


class OutputSchema:
    def __init__(self, target: str, importer: Importer) -> None:
        is_model = target in importer.given or re.fullmatch(r"[\w.]+:[\w.]+", target)
        self.schema, self._check = (
            _from_model(target, importer) if is_model else _from_file((importer.folder or Path()) / target)
        )
        # The schema is also put in the instructions, since frameworks and many servers take none in a request.
        self.instruction = f"Reply with JSON alone, which fits this JSON Schema: {jsonio.dumps(self.schema)}"

    def read(self, reply: str) -> tuple[str, Any]:
        """The reply without a code fence around it, and its value. Raises Misfit."""
        text = reply.strip()
        if fenced := _FENCED.fullmatch(text):
            text = fenced[1].strip()
        try:
            return text, self._check(text, jsonio.parse(text, "It"))
        except InvalidRequest as error:
            raise Misfit(error.message) from None

    def request_repair(self, reply: str, problem: Misfit) -> list[Message]:
        asking = f"That reply cannot be used. {problem} {self.instruction}"
        return [{"role": "assistant", "content": reply or "(no reply)"}, {"role": "user", "content": asking}]


Check = Callable[[str, Any], Any]


def _from_model(target: str, importer: Importer) -> tuple[Json, Check]:
    model = importer.value(target, "output_schema")
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise ConfigError(f'output_schema "{target}" must be a pydantic model, or a JSON Schema file.')

    def check(text: str, _: Any) -> Any:
        try:
            return jsonio.clean(model.model_validate_json(text).model_dump(mode="json", by_alias=True))
        except ValidationError as error:
            field, problem = first_problem(error)
            raise Misfit(f"{field or 'It'} {problem}"[:MAX_REASON_LENGTH]) from None

    try:
        return model.model_json_schema(), check
    except TypeError as error:
        raise ConfigError(f'output_schema "{target}" has no JSON Schema ({describe(error)}).') from None


def _from_file(path: Path) -> tuple[Json, Check]:
    require_extra("jsonschema", "jsonschema", "support for JSON Schema files")
    import jsonschema
    import referencing

    try:
        schema = jsonio.parse(path.read_bytes(), f"output_schema {path.name}")
        if not isinstance(schema, dict):
            raise InvalidRequest(f"output_schema {path.name} must hold a JSON object.")
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind.check_schema(schema)
    except OSError as error:
        raise ConfigError(f"output_schema {path} cannot be read: {error.strerror}.") from None
    except InvalidRequest as error:
        raise ConfigError(error.message) from None
    except jsonschema.SchemaError as error:
        raise ConfigError(f"output_schema {path.name} is not a JSON Schema: {error.message}.") from None
    if re.search(r'"\$ref":"[^#]', jsonio.dumps(schema)):
        raise ConfigError(f"output_schema {path.name} has a $ref to another file. Move that into $defs.")
    # With an empty registry, nothing is ever fetched.
    validator = kind(schema, registry=referencing.Registry())

    def check(_: str, value: Any) -> Any:
        if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
            raise Misfit(f"At {error.json_path}: {error.message}."[:MAX_REASON_LENGTH])
        return value

    return schema, check
