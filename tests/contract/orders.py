"""Short ways to script the shop's calls, and to see what they did."""

from unittest.mock import ANY

from tests.support.api import ok, unique
from tests.support.model_server import calls
from turnlane.core.messages import text_of


def call(order, *tools):
    return calls(*((tool, {"order": order}) for tool in tools or ["refund"]))


def runs(api, order, tool="refund"):
    ledger = api.stack.folder / "ledger.txt"
    return ledger.read_text().splitlines().count(f"{tool} {order}") if ledger.exists() else 0


def results(messages):
    return [text_of(message) for message in messages if message["role"] == "tool"]


def steps(api, turn, *kinds):
    listed = ok(api.http.get(f"/v1/turns/{turn['id']}/steps"))["data"]
    return [step for step in listed if step["kind"] in kinds]


def retry(api, turn):
    return ok(api.http.post(f"/v1/turns/{turn['id']}/retry", params={"wait": 80}), 200)


def call_again(engine, order, tool="refund"):
    """With the first call's id, as some models do. Strands would take that for the first call."""
    return calls((tool, {"order": order}, unique("call") if engine == "remote-strands" else "call_1"))


def tokens(turn):
    return turn["usage"] and turn["usage"]["total_tokens"]


def reported(engine, count):
    """Pydantic AI's AG-UI adapter reports no usage, so its tokens are estimated."""
    return ANY if engine == "remote-pydantic-ai" else count
