"""The public surface, a line for each thing that a program may rely on. As a script, records additions."""

import dataclasses
import inspect
from pathlib import Path

import click

import turnlane.sdk
from turnlane.cli.main import main
from turnlane.core.agents import AGENT_TYPES, ContextSettings, Prices
from turnlane.core.settings import Settings

RECORD = Path(__file__).with_name("surface.txt")


def surface(stack):
    document = stack.http.get("/openapi.json").json()
    metrics = stack.http.get("/metrics").text.splitlines()
    return {
        *_routes(document),
        *(line for name in turnlane.sdk.__all__ for line in _python(name, getattr(turnlane.sdk, name))),
        *_commands("turnlane", main),
        *(f"env TURNLANE_{name.upper()}" for name in Settings.model_fields),
        *(f"toml {engine} {key}" for engine, model in AGENT_TYPES.items() for key in model.model_fields),
        *(f"toml context {key}" for key in ContextSettings.model_fields),
        *(f"toml prices {key}" for key in Prices.model_fields),
        *(f"metric {line.removeprefix('# TYPE ')}" for line in metrics if line.startswith("# TYPE")),
    }


def recorded():
    return set(RECORD.read_text(encoding="utf-8").splitlines())


def _routes(document):
    def fields(schema, at, seen=()):
        if (reference := schema.get("$ref")) and reference not in seen:
            yield from fields(
                document["components"]["schemas"][reference.rpartition("/")[2]], at, (*seen, reference)
            )
        for value in schema.get("enum", ()):
            yield f"{at}={value}"
        for name, field in schema.get("properties", {}).items():
            yield f"{at}.{name}"
            yield from fields(field, f"{at}.{name}", seen)
        for inner in (
            *schema.get("anyOf", ()),
            *schema.get("oneOf", ()),
            *filter(None, [schema.get("items")]),
        ):
            yield from fields(inner, at, seen)

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"http {method.upper()} {path}"
            yield route
            for parameter in operation.get("parameters", ()):
                yield f"{route} {parameter['in']}:{parameter['name']}"
                yield from fields(parameter["schema"], f"{route} {parameter['in']}:{parameter['name']}")
            bodies = {"body": operation.get("requestBody", {}), **operation["responses"]}
            for name, body in bodies.items():
                for content in body.get("content", {}).values() if name != "default" else ():
                    yield from fields(content.get("schema", {}), f"{route} {name}")


def _python(name, value):
    yield f"python {name}"
    ours = getattr(value, "__module__", "").startswith("turnlane.")
    if ours and (
        inspect.isfunction(value) or (inspect.isclass(value) and inspect.isfunction(value.__init__))
    ):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"python {name}({place}:{parameter.name})"
            if parameter.default is not parameter.empty:
                yield f"python {name}({parameter.name}=)"
            elif parameter.kind is parameter.KEYWORD_ONLY:
                yield f"python {name}({parameter.name})"
    if ours and inspect.isclass(value):
        members = {
            *dir(value),
            *(field.name for field in (dataclasses.fields(value) if dataclasses.is_dataclass(value) else ())),
        }
        for member in members - {*dir(Exception), *dir(tuple)}:
            if not member.startswith("_"):
                yield from _python(
                    f"{name}.{member}",
                    found if inspect.isfunction(found := getattr(value, member, None)) else None,
                )


def _commands(name, command):
    yield f"cli {name}"
    for parameter in command.params:
        yield from (f"cli {name} {flag}" for flag in parameter.opts + parameter.secondary_opts)
        yield from (
            f"cli {name} {parameter.opts[0]}={choice}" for choice in getattr(parameter.type, "choices", ())
        )
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from _commands(f"{name} {child}", command.get_command(context, child))


if __name__ == "__main__":
    from tests.support.stack import Stack

    with Stack(workers=0) as running:
        RECORD.write_text(
            "".join(f"{line}\n" for line in sorted(recorded() | surface(running))), encoding="utf-8"
        )
