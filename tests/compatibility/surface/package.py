"""The surface of the Turnlane that this interpreter has installed, found without naming its inner modules."""

import re
import sys
from importlib.metadata import entry_points
from pathlib import Path

from pydantic import BaseModel
from pydantic_settings import BaseSettings

import turnlane.sdk
from tests.compatibility.surface.commands import describe_command
from tests.compatibility.surface.python_names import describe_exports
from tests.compatibility.surface.schemas import describe_schema

_DOCS = Path(__file__).parents[3] / "docs"
# As an argument, an attribute, an item of a dict, or in SQL's json_build_object.
_DECLARED_CODE = re.compile(r"""(?:\bcode ?= ?"|"code": "|'code', ')(\w+)["']""")


def describe_package(known_codes):
    yield from describe_exports({name: getattr(turnlane.sdk, name) for name in turnlane.sdk.__all__})
    [command] = entry_points(group="console_scripts", name="turnlane")
    yield from describe_command("cli turnlane", command.load())
    # Listing the commands has imported whatever reads the settings and the agents file.
    yield from _variables()
    yield from _agents_file()
    source = (
        file for root in turnlane.__path__ for kind in ("py", "sql") for file in Path(root).rglob(f"*.{kind}")
    )
    yield from describe_error_codes(
        "\n".join(file.read_text(encoding="utf-8") for file in source), known_codes
    )


def describe_error_codes(source, known_codes):
    """The codes that are declared, documented or known from a release, and still stand in the source."""
    codes = {*known_codes, *_DECLARED_CODE.findall(source)}
    for page in _DOCS.glob("*.md"):
        for table in re.findall(
            r"^\| (?:code|`error\.code`) \|.*?\n\n", page.read_text("utf-8") + "\n", re.M | re.S
        ):
            codes.update(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|[^|]*", table, re.M))))
    for code in codes & set(re.findall(r"""["'](\w+)(?=["'])""", source)):
        yield f"code {code}", {}


def _variables():
    for settings in _loaded(lambda _, value: _is_model(value, BaseSettings)):
        prefix = settings.model_config["env_prefix"]
        schema = settings.model_json_schema()
        yield "env", {}
        for name, field in schema["properties"].items():
            required = name in schema.get("required", ())
            yield from describe_schema(f"env {prefix}{name.upper()}", field, "in", schema, required)


def _agents_file():
    for file in _loaded(
        lambda _, value: _is_model(value, BaseModel) and "default_agent" in value.model_fields
    ):
        yield from describe_schema("toml", file.model_json_schema(), "in")
    for engines in _loaded(lambda name, _: name == "AGENT_TYPES"):
        for engine, settings in engines.items():
            yield from describe_schema(f"toml engine:{engine}", settings.model_json_schema(), "in")


def _is_model(value, base):
    return isinstance(value, type) and issubclass(value, base) and value.__module__.startswith("turnlane.")


def _loaded(wanted):
    modules = [module for name, module in sys.modules.items() if name.startswith("turnlane.")]
    found = {
        id(value): value for module in modules for name, value in vars(module).items() if wanted(name, value)
    }
    return found.values()
