import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from playwright.sync_api import expect

from tests.examples.running import EXAMPLES, flask_app
from tests.support.api import Api, ok, path
from tests.support.browser import browser, page  # noqa: F401
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.servers import free_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


FOLDER = EXAMPLES / "messaging_bridge"
SECRET = "whsec_" + "A" * 32


class Platform(BaseHTTPRequestHandler):
    """While flaky, it fails the first request for each message."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key, server = self.headers["Idempotency-Key"], self.server
        if accepted := key in server.keys or not server.is_flaky:
            server.sent.append(message)
        self.send_response(204 if accepted else 503)
        server.keys.add(key)
        self.end_headers()


@pytest.fixture
def platform():
    with HTTPServer(("127.0.0.1", 0), Platform) as server:
        server.sent, server.keys, server.is_flaky = [], set(), True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_burst_of_repeated_webhooks_gets_one_reply_however_often_its_callback_comes(make_stack, platform):
    env = ALLOW_LOOPBACK | {"TURNLANE_WEBHOOK_SECRET": SECRET}
    # With no worker yet the burst is whole before it is taken, however slow this machine is.
    stack = make_stack((FOLDER / "turnlane.toml").read_text(encoding="utf-8"), env=env, workers=0)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    settings = {
        "PLATFORM_TOKEN": "t",
        "PLATFORM_URL": f"http://127.0.0.1:{platform.server_port}",
        "BRIDGE_URL": url,
    }

    def delivered():
        return stack.http.get("/v1/deliveries?status=delivered").json()["data"]

    with (
        flask_app(stack, FOLDER / "bridge.py", port, **settings),
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as bridge,
    ):
        for message_id, text in [("1", "hi"), ("1", "hi"), ("2", "My name is Ada"), ("1", "hi")]:
            message = {"id": message_id, "from": "+15550100", "text": text}
            bridge.post("/inbound", json=message, headers={"Authorization": "Bearer t"}).raise_for_status()
        assert bridge.post("/inbound", json=message).status_code == 401
        assert bridge.post("/callbacks", json={"type": "turn.completed"}).status_code == 401
        stack.start_worker()
        wait_until(lambda: len(delivered()) == 2)
        stack.http.post(f"/v1/deliveries/{delivered()[0]['id']}/resend").raise_for_status()
        wait_until(lambda: len(delivered()) == 2)

    history = [
        row["message"]["content"]
        for row in stack.http.get("/v1/sessions/sms:+15550100/messages").json()["data"]
    ]
    assert history[:2] == ["hi", "My name is Ada"] and "Ada" in history[2] and len(history) == 3
    assert platform.sent == [{"to": "+15550100", "text": history[2]}]
    assert [attempt["status_code"] for attempt in delivered()[0]["attempts"]] == [500, 204, 204]


def test_a_persons_reply_in_the_console_reaches_the_customer_of_any_session(make_stack, platform, page):  # noqa: F811
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    agents = "".join(f'[agents.{name}]\nengine = "rules-en"\n' for name in ("messenger", "mail"))
    agents += f'callback_url = "{url}/callbacks"'
    stack = make_stack(agents, env=ALLOW_LOOPBACK | {"TURNLANE_WEBHOOK_SECRET": SECRET})
    api = Api(stack)
    settings = {
        "PLATFORM_TOKEN": "t",
        "PLATFORM_URL": f"http://127.0.0.1:{platform.server_port}",
        "BRIDGE_URL": url,
    }
    platform.is_flaky = False
    page.context.add_init_script(f"sessionStorage['turnlane.key'] = '{stack.key}'")

    def reply_in(session):
        page.goto(f"{stack.url}/console#/sessions/{session}")
        expect(page.get_by_role("heading", level=1)).to_contain_text(session)
        page.get_by_role("button", name="Pause the agent").click()
        page.get_by_label("Reply as a person").fill(f"Hello, {session}")
        page.keyboard.press("Enter")
        expect(page.locator("footer summary").last).to_contain_text("a person's reply")
        expect(page.locator("footer summary").last).to_contain_text("callback delivered")
        assert platform.sent[-1] == {"to": session.removeprefix("sms:"), "text": f"Hello, {session}"}

    with flask_app(stack, FOLDER / "bridge.py", port, **settings):
        message = {"id": "1", "from": "live", "text": "A person, please"}
        httpx2.post(f"{url}/inbound", json=message, headers={"Authorization": "Bearer t"}, trust_env=False)
        wait_until(lambda: platform.sent)
        reply_in("sms:live")

        imported = {"id": "sms:imported", "messages": [{"role": "user", "content": "Hi"}]}
        ok(api.http.post("/v1/import", json={"conversations": [imported], "agent": "mail"}))
        ok(api.http.post(path("sms:imported", "/fork"), json={"id": "sms:forked"}))
        reply_in("sms:imported")
        reply_in("sms:forked")

        appended = {"messages": [{"role": "assistant", "content": "Bye"}], "callback_url": f"{url}/callbacks"}
        ok(api.http.post(path("sms:live", "/messages"), json=appended))
        wait_until(lambda: platform.sent[4:] == [{"to": "live", "text": "Bye"}])
