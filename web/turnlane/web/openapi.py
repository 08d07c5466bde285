"""Adds to the OpenAPI document what all routes share: the key, the headers and the error shape."""

import re
from typing import Any

from flask import current_app

from turnlane.api.caller import role_needed
from turnlane.api.shapes import Error
from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.web.browser.views import VIEWS


def _header(name: str, description: str) -> Json:
    return {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}


_SCOPE = _header("Turnlane-Scope", "Separates sessions inside a tenant. Percent-encoded.")
_IDEMPOTENCY = _header("Idempotency-Key", "The same key on the same session gives the first result again.")
_OF_COMPLETIONS = [
    _header("Turnlane-Session", "The session that keeps the conversation. Percent-encoded."),
    _header("Turnlane-History", "`whole` if every request has all of the conversation."),
    _header("Turnlane-Task", "Any text marks a request that is not to be kept, such as one for a title."),
]
_ERROR = {
    "description": "An error.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}
_IDEMPOTENT = (
    "/turns",
    "/messages",
    "/fork",
    "/retry",
    "/responses",
    "/items",
    "/completions",
    "/chat",
    "/ag-ui",
    "/schedules",
    "/replays",
    "/conversations",
)
_SCHEMES = {
    "apiKey": {"type": "http", "scheme": "bearer"},
    "browserToken": {
        "type": "http",
        "scheme": "bearer",
        "description": "Good for one session's text. A GET may send it as `?token=`. Responses have fewer fields.",
    },
}
_OPEN_TO_BROWSERS = {endpoint.replace(".", "_") for endpoint in VIEWS}


def complete_document(document: Any) -> Any:
    components = document["components"]
    error = Error.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= error.pop("$defs") | {"Error": error}
    components["securitySchemes"] = _SCHEMES
    views = {endpoint.replace(".", "_"): view for endpoint, view in current_app.view_functions.items()}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            responses = operation["responses"] = {
                str(code): value for code, value in operation["responses"].items()
            }
            if "202" in responses and "200" in responses:
                responses["200"]["content"] = responses["202"]["content"]
            responses["default"] = _ERROR
            endpoint = operation["operationId"].removeprefix(f"{method}_")
            if path.startswith(("/v1/", "/metrics")):
                operation["security"] = [{"apiKey": []}]
                operation["x-role"] = role_needed(views[endpoint], method.upper()).value
            if endpoint in _OPEN_TO_BROWSERS:
                operation["security"].append({"browserToken": []})
            if path.startswith("/v1/"):
                operation["parameters"].append(_SCOPE)
            if method == "post" and path.endswith(_IDEMPOTENT):
                operation["parameters"].append(_IDEMPOTENCY)
    document["paths"]["/v1/chat/completions"]["post"]["parameters"] += _OF_COMPLETIONS
    return _with_each_schema_once(document)


def _with_each_schema_once(document: Json) -> Json:
    """Keep one copy of each schema, under its own name.

    APIFlask repeats a model within each one that has it, under a name such as "TurnList.Turn".
    """
    renamed: Json = jsonio.parse(re.sub(r'("#/components/schemas/)[\w-]+\.', r"\1", jsonio.dumps(document)))
    schemas: Json = {}
    for name, schema in renamed["components"]["schemas"].items():
        if schemas.setdefault(name.rpartition(".")[2], schema) != schema:
            raise ValueError(f"Two different models have the name of {name}. Rename one.")
    renamed["components"]["schemas"] = dict(sorted(schemas.items()))
    return renamed
