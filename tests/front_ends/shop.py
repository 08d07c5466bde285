"""One stack for every front end: the scripted agent, and a model with tools."""

from pathlib import Path

from tests.support import api
from tests.support.model_server import calls, say


def files():
    return (
        api.FILES
        | api.ASKING_FILES
        | {"shop_tools.py": Path(__file__).with_name("shop_tools.py").read_text()}
    )


def config(model):
    return api.config(
        api.ASKING,
        f"""
[agents.shop]
engine = "openai"
model = "stand-in"
base_url = "{model.url}"
instructions = "Be brief."
tools = ["shop_tools:lookup", "shop_tools:pay", "shop_tools:refund", "shop_tools:close"]
tool_rules.refund.approval = "user"
tool_rules.close.approval = "staff"
tool_rules.pay.at_most_once = true
""",
    )


class Shop(api.Api):
    def __init__(self, stack, model):
        super().__init__(stack)
        self.model = model

    @staticmethod
    def model_reply(request):
        """Calls the tool for "call TOOL ORDER", reports a result, and otherwise echoes."""
        last, words = request.messages[-1], str(request.text).split()
        if last["role"] == "tool":
            say("Result: ", last["content"])(request)
        elif "was denied" in str(last["content"]):
            say("Not done.")(request)
        elif words[:1] == ["call"]:
            calls((words[1], {"order": words[2]}, api.unique("call")), text="Let me see.")(request)
        else:
            say("echo: ", request.text if isinstance(request.text, str) else "an image")(request)

    def tool_runs(self, session):
        log = self.stack.folder / "calls.log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [line.split()[1] for line in lines if line.split()[0] == session]

    def turns(self, session):
        return api.ok(self.http.get(api.path(session, "/turns")))["data"]

    def token(self, session, **options):
        return api.ok(self.http.post(api.path(session, "/tokens"), json=options))["token"]
