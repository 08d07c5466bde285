"""Which differences between two surfaces would break a program.

A surface maps names to facts. A name is words, and without its last word it is its parent's. The facts are:

    flow      "in" for what a program sends, "out" for what it gets
    types     what it may be: names of types, or "=" and one value as JSON. Left out where that is unknown
    required  a program must send it, or always gets it
    default   what not sending it means
    limits    JSON Schema's bounds on what is sent
    sampled   its types are only those that were seen
    fixed     anything else, which may never change
"""

import json

_PARENT_TYPES = {
    "integer": "number",
    "list": "Sequence",
    "tuple": "Sequence",
    "Sequence": "Iterable",
    "Generator": "Iterator",
    "Iterator": "Iterable",
    "AsyncGenerator": "AsyncIterator",
    "dict": "Mapping",
}
_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
# The type that each limit bounds.
LIMITS = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "integer"),
    **dict.fromkeys(("minLength", "maxLength", "pattern", "format"), "string"),
    **dict.fromkeys(("minItems", "maxItems", "uniqueItems"), "array"),
    **dict.fromkeys(("minProperties", "maxProperties"), "object"),
}


def json_type(value):
    return _JSON_TYPES[type(value)]


def literal(value):
    return f"={json.dumps(value)}"


def breaks(old, new):
    """A sentence for each way in which `new` fails a program that was written for `old`."""
    found = []
    for name in sorted(old.keys() | new.keys()):
        parent = name.rpartition(" ")[0]
        if name in old and name in new:
            found += [f"{name}: {change}" for change in _changes(old[name], new[name])]
        elif name in old:
            if parent in new or parent not in old:
                found.append(f"{name}: is gone")
        elif new[name].get("flow") == "in" and new[name].get("required") and _had_fields(old.get(parent)):
            found.append(f"{name}: is new and required")
    return found


def _had_fields(parent):
    """False for a value that only now may be an object: no program sends one yet."""
    return parent is not None and _covers(parent.get("types", ["object"]), "object")


def _changes(old, new):
    for key, value in old.get("fixed", {}).items():
        if (now := new.get("fixed", {}).get(key)) != value:
            yield f"its {key} was {value!r}, and is {now!r}"
    if old.get("flow") == "in":
        yield from _narrowings(old, new)
    elif old.get("flow") == "out":
        yield from _widenings(old, new)


def _narrowings(old, new):
    if new.get("required") and not old.get("required"):
        yield "has become required"
    elif "default" in old and old["default"] != new.get("default"):
        yield f"its default was {old['default']!r}, and is {new.get('default')!r}"
    if lost := [kind for kind in old.get("types", ()) if not _covers(new.get("types", ["any"]), kind)]:
        yield f"no longer takes {', '.join(lost)}"
    for limit, value in new.get("limits", {}).items():
        if _covers(old.get("types", ["any"]), LIMITS[limit]) and _is_tighter(
            limit, value, old.get("limits", {})
        ):
            yield f"has a tighter {limit}, {value!r}"


def _widenings(old, new):
    if old.get("required") and not new.get("required"):
        yield "may now be absent"
    if old.get("sampled") and old["types"] == ["null"]:
        return  # That says nothing of what it is when it applies.
    gained = [kind for kind in new.get("types", ()) if not _covers(old.get("types", ["any"]), kind)]
    choices = {kind for kind in old.get("types", ()) if kind.startswith("=")}
    # Programs are told to expect more statuses. One that comes as another goes is a renaming.
    if len(choices) > 1 and choices <= set(new.get("types", ())):
        gained = [kind for kind in gained if not kind.startswith("=")]
    if gained:
        yield f"may now be {', '.join(gained)}"


def _covers(types, kind):
    while kind and kind not in types:
        kind = json_type(json.loads(kind[1:])) if kind.startswith("=") else _PARENT_TYPES.get(kind)
    return bool(kind) or "any" in types


def _is_tighter(limit, value, old):
    if not (side := next((side for side in ("min", "max") if side in limit.lower()), None)):
        return old.get(limit) != value
    sign = 1 if side == "min" else -1
    # (how far it cuts in, whether it leaves out the bound itself)
    before = [
        (sign * bound, name.startswith("exclusive"))
        for name, bound in old.items()
        if side in name.lower() and LIMITS[name] == LIMITS[limit]
    ]
    return not before or (sign * value, limit.startswith("exclusive")) > max(before)
