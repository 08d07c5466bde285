"""Models that refuse unknown fields, and one-line wording for what they refuse."""

import difflib
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name[:100], names, n=1, cutoff=0.5):
        return f'Did you mean "{nearest[0]}"?'
    return f"Known: {', '.join(names) or 'none'}."


class ClosedModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := data.keys() - cls.__pydantic_fields__.keys()):
            name = min(unknown)[:100]
            hint = suggest(name, cls.__pydantic_fields__)
            raise PydanticCustomError("unknown_field", "is unknown. {hint}", {"hint": hint, "name": name})
        return data


def first_problem(error: ValidationError) -> tuple[str, str]:
    """The dotted path of the first bad field, and the rest of a sentence about it."""
    detail = error.errors(include_url=False, include_input=False)[0]
    path = [str(step) for step in detail["loc"]]
    match detail["type"]:
        case "unknown_field":
            return ".".join([*path, detail["ctx"]["name"]]), detail["msg"]
        case "missing":
            problem = "is missing"
        case "model_type" | "dict_type":
            problem = "should be an object"
        case _:
            problem = detail["msg"].removeprefix("Input ").removeprefix("Value error, ")
            if problem[0].isupper():
                problem = f"is not valid: {problem}"
    return ".".join(path), problem.rstrip(".") + "."
