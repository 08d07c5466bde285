"""Writes docs/reference.md from the routes, the commands and the client. Run it with `make reference`."""

import inspect
from pathlib import Path
from unittest.mock import MagicMock, patch

import click

from turnlane.cli.main import main
from turnlane.client import Client
from turnlane.web.app import create_app

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
# Their inputs are those of another API.
FOREIGN = ("/v1/ag-ui", "/v1/ai-sdk", "/v1/chat/", "/v1/conversations", "/v1/models", "/v1/responses")
PAGING = {"limit", "after", "order"}

TEMPLATE = """# Reference

This page is generated from the code. `/openapi.json` has every field and its type, and `turnlane COMMAND --help`
explains every flag.

## Routes

Lists also take [`limit`, `after` and `order`](http-api.md#conventions). A `GET` needs the
[role](security.md#roles) `read`, and any other method `full`, unless a role is shown.
[OpenAI's API](openai-api.md) and the [front ends](front-ends.md) have further routes.

| route | what it does | takes |
|---|---|---|
{routes}

## Commands

| `turnlane …` | what it does | flags |
|---|---|---|
{commands}

## The Python client

`…` stands for the route's other fields. See [Python client](client.md).

{methods}
"""


def route_rows():
    with patch("turnlane.web.app.WebState"):
        document = create_app(MagicMock()).test_client().get("/openapi.json").json
    for path, operations in document["paths"].items():
        if not path.startswith(FOREIGN):
            for method, operation in operations.items():
                route = f"`{method.upper()} {path}`"
                if operation.get("x-role") not in (None, "read" if method == "get" else "full"):
                    route += f" ({operation['x-role']})"
                yield row(route, operation["summary"], ", ".join(inputs_of(operation, document)))


def inputs_of(operation, document):
    query = [each["name"] for each in operation.get("parameters", []) if each["in"] == "query"]
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    if "$ref" in body:
        body = document["components"]["schemas"][body["$ref"].rpartition("/")[2]]
    return [*body.get("properties", {}), *(f"?{name}" for name in query if name not in PAGING)]


def command_rows(command, words=()):
    is_group, context = isinstance(command, click.Group), click.Context(command)
    if words and (not is_group or command.invoke_without_command):
        arguments = [each.name.upper() for each in command.params if isinstance(each, click.Argument)]
        flags = [each.opts[0] for each in command.params if isinstance(each, click.Option)]
        yield row(f"`{' '.join([*words, *arguments])}`", command.get_short_help_str(200), " ".join(flags))
    for name in command.list_commands(context) if is_group else ():
        yield from command_rows(command.get_command(context, name), (*words, name))


def method_lines():
    with Client("http://127.0.0.1:1", "unused") as client:
        yield f"- `client`: {methods_of(client)}"
        for name, part in sorted(inspect.getmembers(client)):
            if name[0] != "_" and type(part).__module__.startswith("turnlane.") and methods_of(part):
                yield f"- `client.{name}`: {methods_of(part)}"


def methods_of(part):
    methods = inspect.getmembers(part, inspect.ismethod)
    return ", ".join(f"`{name}({parameters_of(method)})`" for name, method in methods if name[0] != "_")


def parameters_of(method):
    return ", ".join(
        "…" if each.kind == each.VAR_KEYWORD else each.name + "=" * (each.default is not each.empty)
        for each in inspect.signature(method).parameters.values()
    )


def row(*cells):
    return f"| {' | '.join(cells)} |"


def reference():
    parts = {"routes": route_rows(), "commands": command_rows(main), "methods": method_lines()}
    return TEMPLATE.format(**{name: "\n".join(lines) for name, lines in parts.items()})


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
