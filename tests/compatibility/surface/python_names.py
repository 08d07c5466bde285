"""The surface of a module's exports: signatures, attributes, and what those lead to."""

import ast
import dataclasses
import inspect
import textwrap
import types
import typing
from contextlib import suppress

from tests.compatibility.surface.rules import literal

_JSON_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_PLAIN = (*_JSON_NAMES,)


def describe_exports(exports, package="turnlane"):
    """Yields (name, facts). Classes of `package` are known only by the names that they are exported under."""
    describer = _Describer(exports, package)
    for name, value in exports.items():
        if describer.is_ours(value):
            yield from describer.exported_class(f"python {name}", value)
        elif inspect.isfunction(value):
            yield from describer.function(f"python {name}", value)
        else:
            yield f"python {name}", {}


class _Describer:
    def __init__(self, exports, package):
        self._exports = exports
        self._package = package

    def is_ours(self, value):
        return inspect.isclass(value) and value.__module__.partition(".")[0] == self._package

    def exported_class(self, name, cls):
        yield name, {}
        for base in cls.__mro__[1:]:
            if base in self._exports.values() or (base.__module__ == "builtins" and base is not object):
                yield f"{name} is:{self._name_of(base)}", {}
        hints = self._hints(cls) | self._hints(cls.__init__)
        yield from self._parameters(name, inspect.signature(cls).parameters.values(), hints)
        yield from self._members(name, cls, ())

    def function(self, name, function, skip=0):
        fixed = {"style": "async" if inspect.iscoroutinefunction(function) else "plain"}
        yield name, {"fixed": fixed}
        returns = self._hints(function).get("return", typing.Any)
        parameters = list(inspect.signature(function).parameters.values())[skip:]
        if planned := _forwarded_to(function, parameters):
            # The clients' methods pass their arguments on, after a server, and give back that function's result.
            function = planned
            parameters = [
                one for one in inspect.signature(planned).parameters.values() if one.name != "server"
            ]
            result = typing.get_args(self._hints(planned)["return"])[-1:]
            if isinstance(returns, typing.TypeVar):
                [returns] = result
            elif getattr(returns, "__parameters__", ()):
                returns = returns[result]
        yield from self._parameters(name, parameters, self._hints(function))
        yield from self._value(f"{name} ->", returns, {"flow": "out"})

    def _parameters(self, name, parameters, hints):
        yield (name := f"{name} ()"), {}
        for place, parameter in enumerate(parameters):
            word, hint, facts = parameter.name, hints.get(parameter.name, typing.Any), {"flow": "in"}
            if typing.get_origin(hint) is typing.Unpack:
                [options] = typing.get_args(hint)
                for key, inner in self._hints(options).items():
                    required = {"required": True} if key in options.__required_keys__ else {}
                    yield from self._value(f"{name} {key}", inner, facts | required)
                continue
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                word = "*" if parameter.kind is parameter.VAR_POSITIONAL else "**"
            elif parameter.default is parameter.empty:
                facts["required"] = True
            elif isinstance(parameter.default, _PLAIN):
                facts["default"] = parameter.default
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                facts["fixed"] = {"position": place}
                if parameter.kind is parameter.POSITIONAL_ONLY:
                    word = f"#{place}"
            yield from self._value(f"{name} {word}", hint, facts)

    def _members(self, name, cls, within):
        ours = [base for base in cls.__mro__ if self.is_ours(base)]
        hints = self._hints(cls)
        words = {
            word
            for base in ours
            for word in (*vars(base), *inspect.get_annotations(base), *_set_on_self(base))
        }
        for word in sorted(words - {"model_config"}):
            member, found = f"{name} {word}", inspect.getattr_static(cls, word, None)
            if word in ("__enter__", "__aenter__", "__iter__", "__aiter__", "__call__"):
                yield member, {}
            elif word.startswith("_"):
                continue
            elif isinstance(found, classmethod | staticmethod):
                yield from self.function(member, getattr(cls, word))
            elif inspect.isfunction(found):
                yield from self.function(member, found, skip=1)
            elif isinstance(found, _PLAIN[1:]) and not dataclasses.is_dataclass(cls):
                yield member, {"fixed": {"value": found}}
            else:
                hint = (
                    self._hints(found.fget).get("return") if isinstance(found, property) else hints.get(word)
                )
                yield from self._value(member, hint or typing.Any, {"flow": "out"})
                # Such as `client.sessions` and `turn.usage`, whose classes have no public name.
                for inner in _options(hint):
                    if self.is_ours(inner) and inner not in (*self._exports.values(), *within):
                        yield from self._members(member, inner, (*within, inner))

    def _value(self, name, hint, facts):
        options = _options(hint)
        if (
            typing.Any in options
            or object in options
            or any(isinstance(one, typing.TypeVar) for one in options)
        ):
            yield name, facts
            return
        kinds, items = set(), []
        for option in options:
            origin, arguments = typing.get_origin(option) or option, typing.get_args(option)
            if origin is typing.Literal:
                kinds.update(map(literal, arguments))
                continue
            kinds.add(self._name_of(origin))
            if arguments and self._name_of(origin) not in ("Callable", "object"):
                items.append(arguments[-1] if self._name_of(origin) in ("dict", "Mapping") else arguments[0])
        yield name, facts | {"types": sorted(kinds)}
        if items:
            yield from self._value(f"{name} []", typing.Union[*items], {"flow": facts["flow"]})

    def _name_of(self, kind):
        if self.is_ours(kind):
            return next((name for name, value in self._exports.items() if value is kind), "object")
        return _JSON_NAMES.get(kind) or getattr(kind, "__name__", None) or str(kind)

    def _hints(self, owner):
        """Names that are imported only for type checkers are looked for among the exports."""
        if inspect.isclass(owner) and hasattr(owner, "model_fields"):
            return {name: field.annotation for name, field in owner.model_fields.items()}
        return typing.get_type_hints(owner, localns=dict(self._exports))


def _options(hint):
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _forwarded_to(function, parameters):
    """For a wrapper that takes only `*args, **kwargs`, the function that it was made from."""
    if [one.kind for one in parameters] == [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]:
        return next(filter(inspect.isfunction, inspect.getclosurevars(function).nonlocals.values()), None)
    return None


def _set_on_self(cls):
    with suppress(OSError, TypeError):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                    yield node.attr
