"""The surface of a click command: its subcommands, options and arguments."""

import click

from tests.compatibility.surface.rules import literal

_TYPES = {
    click.types.IntParamType: "integer",
    click.types.FloatParamType: "number",
    click.types.BoolParamType: "boolean",
}


def describe_command(name, command):
    yield name, {}
    context = click.Context(command)
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for place, argument in enumerate(arguments):
        yield from _parameter(f"{name} #{place}", argument, argument.nargs == -1)
    for option in command.params:
        for flag in () if option in arguments else option.opts + option.secondary_opts:
            yield from _parameter(f"{name} {flag}", option, option.multiple)
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from describe_command(f"{name} {child}", command.get_command(context, child))


def _parameter(name, parameter, repeats):
    kind = parameter.type
    if isinstance(kind, click.Choice):
        types = sorted(map(literal, kind.choices))
    else:
        types = [next((word for base, word in _TYPES.items() if isinstance(kind, base)), "string")]
    facts = {"flow": "in", "types": types, "fixed": {"flag": bool(getattr(parameter, "is_flag", False))}}
    if parameter.required:
        facts["required"] = True
    if isinstance(parameter.default, str | int | float):
        facts["default"] = parameter.default
    limits = {}
    for side, limit in (("min", "Minimum"), ("max", "Maximum")):
        if (bound := getattr(kind, side, None)) is not None:
            limits[f"exclusive{limit}" if getattr(kind, f"{side}_open") else limit.lower()] = bound
    yield name, facts | ({"limits": limits} if limits else {})
    if repeats:
        yield f"{name} repeats", {}
