"""The console and the API through nginx, configured as docs/production.md shows."""

import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.manual.test_manual import blocks
from tests.support.api import Api, ok, path, unique
from tests.support.servers import free_port
from tests.support.stack import answers_ready
from turnlane.cli.embedded.child import Child
from turnlane.sdk import Client

pytestmark = pytest.mark.slow

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
SESSION = "shop//bob/messages 50%2F?李"
# One process, which writes only in its own folder.
AROUND = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
    include turnlane.conf;
}
"""


@pytest.fixture(scope="module")
def proxied(stack):
    """Turnlane's base URL at the proxy."""
    if not NGINX and not os.environ.get("CI"):
        pytest.skip("nginx is not installed")
    [documented], port = blocks("docs/production.md", "nginx"), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), f"http://127.0.0.1:{port}/turnlane"
        (folder / "nginx.conf").write_text(AROUND)
        (folder / "turnlane.conf").write_text(
            documented.replace(":8750;", f":{stack.port};").replace(":8080;", f":{port};")
        )
        nginx = Child(
            "nginx", [NGINX, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"], folder / "log"
        )
        try:
            nginx.wait_until(lambda: answers_ready(url))
            yield url
        finally:
            nginx.kill()


def test_the_console_works_under_a_prefix_with_live_text_and_any_session_id(
    console, page, api, proxied, scope
):
    answers, gate = [], unique()
    page.on("response", lambda response: answers.append((response.url, response.status)))
    script = f"say One, ;gate {gate};say two."
    page.goto(
        f"{proxied}/console/#/playground?scope={quote(scope, safe='')}&session={quote(SESSION, safe='')}"
    )
    console.send(script)
    # Only the stream carries the text of a turn that has not ended.
    console.shows_messages([script, "One,"])
    api.open_gate(gate)
    console.shows_messages([script, "One, two."])

    page.get_by_role("link", name="Sessions").click()
    page.get_by_role("link", name=SESSION).click()
    console.button("Pause the agent").click()
    expect(console.button("Resume the agent")).to_be_visible()
    console.send("Ana here")
    console.shows_messages([script, "One, two.", "Ana here"])
    assert api.session(SESSION)["paused"]

    replay = ok(api.http.post("/v1/replays", json={"sessions": {}, "agent": "rules-en"}))
    page.goto(f"{proxied}/console#/replays/{replay['id']}?scope={quote(scope, safe='')}")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("One, two.", use_inner_text=True)
    assert [url for url, _ in answers if not url.startswith(f"{proxied}/")] == []
    assert [url for url, status in answers if status >= 400 and "/v1/sessions/" not in url] == []


def test_the_api_works_under_a_prefix(stack, proxied):
    session = unique(SESSION)
    with Client(proxied, stack.key) as client:
        assert client.chat(session, "hello") == "0: hello"
    with stack.client(url=proxied) as http:
        # nginx's own limit is 1 MiB.
        accepted = Api(stack, http).post(session, "say ok;" + "x" * 2**21)
        assert accepted.headers["Location"] == f"/turnlane/v1/turns/{ok(accepted)['id']}"
        token = ok(http.post(path(session, "/tokens")))["token"]
    with stack.client(token, proxied, Origin=proxied.removesuffix("/turnlane")) as same_origin:
        ok(same_origin.post(path(session, "/turns"), json={"input": "hi"}))
