"""The guard is shown changed surfaces. Each case has what it must say, or None if it must let that pass."""

import copy

import click
import pytest

import turnlane.sdk
from tests.compatibility.surface.commands import describe_command
from tests.compatibility.surface.package import describe_error_codes
from tests.compatibility.surface.python_names import describe_exports
from tests.compatibility.surface.records import recorded
from tests.compatibility.surface.rules import breaks
from tests.compatibility.surface.schemas import describe_routes
from tests.compatibility.surface.served import describe_samples

SUBMIT = "/v1/sessions/{session_id}/turns"
TEXT, NULL = {"type": "string"}, {"type": "null"}


def check(old, new, complaint):
    found = breaks(dict(old), dict(new))
    assert any(complaint in line for line in found) if complaint else not found, found


@pytest.fixture(scope="module")
def document(stack):
    return stack.http.get("/openapi.json").json()


def schema(document, name):
    return document["components"]["schemas"][name]


def field(name, word, value, required=None):
    """A change to one field of a schema. A `value` of None removes it, and `...` leaves it."""

    def change(document):
        changed = schema(document, name)
        if value is None:
            del changed["properties"][word]
        elif value is not ...:
            changed["properties"][word] = value
        if required is not None:
            others = [one for one in changed.get("required", ()) if one != word]
            changed["required"] = others + [word] * required

    return change


def bound(name, word, **limits):
    return lambda document: schema(document, name)["properties"][word].update(limits)


def submit(document):
    return document["paths"][SUBMIT]["post"]


def statuses(*added, without=None):
    def change(document):
        status = schema(document, "OpenAIResponse")["properties"]["status"]
        status["enum"] = [one for one in status["enum"] if one != without] + list(added)

    return change


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (field("Submit", "agent", ..., required=True), "body agent: has become required"),
        (field("Submit", "agent", TEXT | {"default": None}), "body agent: no longer takes null"),
        (field("Submit", "agent", None), "body agent: is gone"),
        (field("Submit", "input", TEXT), "body input: no longer takes array"),
        (field("Submit", "on_busy", {"enum": ["enqueue", None]}), 'no longer takes ="interrupt"'),
        (field("Submit", "channel", TEXT, required=True), "body channel: is new and required"),
        (bound("Submit", "handoff", default=True), "its default was False"),
        (bound("Submit", "agent", maxLength=10), "tighter maxLength"),
        (bound("Mint", "expires_in", maximum=3600), "tighter maximum"),
        (bound("Mint", "expires_in", exclusiveMinimum=1), "tighter exclusiveMinimum"),
        (
            field("Submit", "metadata", {"type": ["object", "null"], "additionalProperties": False}),
            "*: is gone",
        ),
        (field("Turn", "seq", TEXT), "202 seq: may now be string"),
        (field("Turn", "seq", {"type": "number"}), "202 seq: may now be number"),
        (field("Turn", "id", {"anyOf": [TEXT, NULL]}), "202 id: may now be null"),
        (field("Turn", "seq", ..., required=False), "202 seq: may now be absent"),
        (field("Turn", "object", {"const": "run"}), 'may now be ="run"'),
        (field("Turn.Usage", "total_tokens", None), "usage total_tokens: is gone"),
        (field("Problem", "code", None), "http error error code: is gone"),
        (statuses("done", without="completed"), 'may now be ="done"'),
        (lambda document: document["paths"].pop(SUBMIT), f"POST {SUBMIT}: is gone"),
        (lambda document: submit(document)["responses"].pop("202"), "202: is gone"),
        (lambda document: submit(document)["security"].pop(), "auth:browserToken: is gone"),
        (lambda document: submit(document)["parameters"][-1].update(required=True), "has become required"),
        (field("Submit", "channel", TEXT), None),
        (field("Submit", "input", ..., required=False), None),
        (field("Submit", "on_busy", {"anyOf": [TEXT, NULL], "default": None}), None),
        (field("Submit", "extra", {"type": "object", "properties": {"a": TEXT}, "required": ["a"]}), None),
        (
            bound(
                "Submit",
                "agent",
                anyOf=[TEXT, NULL, {"type": "object", "properties": {"a": TEXT}, "required": ["a"]}],
            ),
            None,
        ),
        (bound("Mint", "expires_in", type="number", maximum=10**6), None),
        (field("Turn", "mood", TEXT, required=True), None),
        (field("Turn", "agent", TEXT), None),
        (statuses("waiting"), None),
        (lambda document: document["paths"].update({"/v2/{session_id}": {"post": submit(document)}}), None),
    ],
)
def test_a_request_may_only_widen_and_a_response_only_narrow(document, change, complaint):
    change(changed := copy.deepcopy(document))
    check(describe_routes(document), describe_routes(changed), complaint)


def client_with(method):
    """Exports whose `Client().sessions` has this method."""
    source = f"""
class Sessions:
    {method}: ...
class Client:
    @property
    def sessions(self) -> Sessions: ...
"""
    exec(source, names := {"__name__": __name__})
    return describe_exports({"Client": names["Client"]}, package=__name__.partition(".")[0])


@pytest.mark.parametrize(
    ("method", "complaint"),
    [
        ("def copy(self, id: str, to: str = '', *, wait: float = 0) -> list[str]", "sessions fork: is gone"),
        ("def fork(self, to: str, id: str = '', *, wait: float = 0) -> list[str]", "position was 0"),
        ("def fork(self, id: str, *, to: str = '', wait: float = 0) -> list[str]", "position was 1"),
        ("def fork(self, id: str, /, to: str = '', *, wait: float = 0) -> list[str]", "id: is gone"),
        ("def fork(self, id: str, to: str, *, wait: float = 0) -> list[str]", "has become required"),
        ("def fork(self, id: str, to: str = '', *, wait: float = 9) -> list[str]", "default was 0"),
        ("def fork(self, id: str, to: str = '', *, wait: int = 0) -> list[str]", "no longer takes number"),
        ("def fork(self, id: str, to: str = '', *, wait: float = 0, why) -> list[str]", "new and required"),
        ("def fork(self, id: str, to: str = '', *, wait: float = 0) -> list[int]", "may now be integer"),
        ("def fork(self, id: str, to: str = '', *, wait: float = 0) -> list[str] | None", "may now be null"),
        ("async def fork(self, id: str, to: str = '', *, wait: float = 0) -> list[str]", "style was"),
        ("def fork(self, id: str | int, to: str = '', wait: float = 0, why=None) -> list[str]", None),
    ],
)
def test_a_method_keeps_its_arguments_their_order_and_its_result(method, complaint):
    old = client_with("def fork(self, id: str, to: str = '', *, wait: float = 0) -> list[str]")
    check(old, client_with(method), complaint)


@pytest.mark.parametrize("client", ["Client", "AsyncClient"])
@pytest.mark.parametrize(
    ("group", "method", "other"), [("sessions", "fork", "get"), ("turns", "retry", "get")]
)
def test_the_real_clients_methods_are_seen_through_their_wrappers(monkeypatch, client, group, method, other):
    exports = {name: getattr(turnlane.sdk, name) for name in turnlane.sdk.__all__}
    methods = type(getattr(exports[client]("http://127.0.0.1:1", "unused", http=object()), group))
    monkeypatch.setattr(methods, method, getattr(methods, other))
    check(
        recorded("0.1.0"), describe_exports(exports), f"{client} {group} {method} () idempotency_key: is gone"
    )


@pytest.mark.parametrize(
    ("name", "data", "complaint"),
    [
        ("event key session delta", {"turn_id": "a", "content": "b"}, "delta text: is gone"),
        ("event key session delta", {"turn_id": 1, "text": "b"}, "turn_id: may now be integer"),
        ("event key session delta", {"turn_id": None, "text": "b"}, "turn_id: may now be null"),
        ("event key session delta", {"turn_id": "a", "text": "b", "part": 0}, None),
        (
            "callback turn.completed",
            {"type": "a", "timestamp": 1, "data": {}},
            "timestamp: may now be integer",
        ),
        ("callback turn.completed", {"type": "a", "timestamp": "b", "data": {}}, "data seq: is gone"),
    ],
)
def test_events_and_callbacks_keep_their_fields(name, data, complaint):
    old = {key: facts for key, facts in recorded("0.1.0").items() if key.startswith(name)}
    check(old, describe_samples(name, [data]), complaint)


def test_an_error_keeps_its_status_and_its_code():
    old = recorded("0.1.0")
    for key, value in {"status": 429, "code": "busy"}.items():
        new = old | {"error busy_session": {"fixed": old["error busy_session"]["fixed"] | {key: value}}}
        check(old, new, f"error busy_session: its {key} was")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [('raise Refusal(code="crashed")', "code worker_crashed: is gone"), ('CRASHED = "worker_crashed"', None)],
)
def test_an_error_code_may_move_but_not_be_renamed(source, complaint):
    old = describe_error_codes("json_build_object('code', 'worker_crashed')", [])
    check(old, describe_error_codes(source, ["worker_crashed"]), complaint)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"param_decls": ["--slots"]}, "--count: is gone"),
        ({"default": 9}, "default was 8"),
        ({"required": True}, "has become required"),
        ({"type": click.IntRange(2)}, "tighter minimum"),
        ({"type": click.Choice([8, 16])}, "no longer takes integer"),
        ({"param_decls": ["-c", "--count"], "type": click.FloatRange(0)}, None),
    ],
)
def test_a_flag_keeps_its_name_its_default_and_its_values(changes, complaint):
    def command(**changes):
        option = click.Option(
            **{"param_decls": ["--count"], "default": 8, "type": click.IntRange(1)} | changes
        )
        return describe_command("cli", click.Command("cli", params=[option]))

    check(command(), command(**changes), complaint)
