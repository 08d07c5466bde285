"""The surface of a JSON Schema, and of an OpenAPI document."""

from functools import reduce

from tests.compatibility.surface.rules import LIMITS, literal


def describe_schema(name, schema, flow, root=None, required=False, _within=()):
    """Yields (name, facts) for a value and all inside it. `root` is the document that references are to."""
    root = root or schema
    choices = list(_choices(schema, root))
    facts = {"flow": flow, "types": sorted({kind for choice in choices for kind in _types(choice)})}
    if required:
        facts["required"] = True
    if flow == "in":
        if "default" in schema:
            facts["default"] = schema["default"]
        if limits := {key: choice[key] for choice in choices for key in LIMITS if key in choice}:
            facts["limits"] = limits
    yield name, facts

    choices = [choice for choice in choices if choice not in _within]  # A schema may hold itself.
    objects = [choice for choice in choices if "object" in _types(choice)]
    inside = {}
    for choice in objects:
        for field, inner in choice.get("properties", {}).items():
            inside.setdefault(field, []).append(inner)
        others = choice.get("additionalProperties", True)
        if isinstance(others, dict) or (others and flow == "in"):
            inside.setdefault("*", []).append({} if others is True else others)
        if "propertyNames" in choice:
            inside.setdefault("(keys)", []).append({"type": "string"} | choice["propertyNames"])
    for choice in choices:
        if "array" in _types(choice):
            inside.setdefault("[]", []).append(choice.get("items", {}))
    for field, inners in inside.items():
        inner = inners[0] if len(inners) == 1 else {"anyOf": inners}
        always = bool(objects) and all(field in choice.get("required", ()) for choice in objects)
        yield from describe_schema(f"{name} {field}", inner, flow, root, always, (*_within, *choices))


def _choices(schema, root):
    if "$ref" in schema:
        yield from _choices(reduce(dict.get, schema["$ref"].split("/")[1:], root), root)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        shared = {key: schema[key] for key in LIMITS if key in schema}
        yield from (shared | choice for option in options for choice in _choices(option, root))
    else:
        assert "allOf" not in schema, "The guard cannot read allOf yet."
        yield schema


def _types(schema):
    if "const" in schema:
        return [literal(schema["const"])]
    if "enum" in schema:
        return list(map(literal, schema["enum"]))
    kind = schema.get("type", "any")
    return kind if isinstance(kind, list) else [kind]


def describe_routes(document):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"http {method.upper()} {path}"
            yield route, {}
            for scheme in operation.get("security", [{"none": []}]):
                yield f"{route} auth:{'+'.join(scheme)}", {}
            for parameter in operation.get("parameters", ()):
                name = f"{route} {parameter['in']}:{parameter['name']}"
                yield from describe_schema(
                    name, parameter["schema"], "in", document, parameter.get("required")
                )
            body = operation.get("requestBody", {})
            for media, content in body.get("content", {}).items():
                name, schema = f"{route} body{_suffix(media)}", content.get("schema", {})
                # A route that gains a body with a required field refuses the requests that had none.
                needed = body.get("required") or all(
                    one.get("required") for one in _choices(schema, document)
                )
                yield from describe_schema(name, schema, "in", document, needed)
            for status, response in operation["responses"].items():
                # All routes share one shape of error.
                name = "http error" if status == "default" else f"{route} {status}"
                if not response.get("content"):
                    yield name, {}
                for media, content in response.get("content", {}).items():
                    yield from describe_schema(
                        name + _suffix(media), content.get("schema", {}), "out", document
                    )


def _suffix(media):
    return "" if media == "application/json" else f":{media}"
