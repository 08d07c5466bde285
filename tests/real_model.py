"""Checks that a real model remembers across turns and not across sessions: `make real-model`.

It is not part of the test suite, since the first run downloads torch, transformers and a 135M-parameter
model. The libraries go in a virtual environment of their own, in ~/.cache/turnlane/real-model.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.support.servers import free_port
from tests.support.stack import Stack
from turnlane.cli.embedded.child import Child
from turnlane.sdk import Client

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUIREMENTS = ["torch==2.13.0", "transformers[serving]"]
ENVIRONMENT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnlane" / "real-model"
CONFIG = """
default_agent = "small"

[agents.small]
engine = "openai"
model = "{model}"
base_url = "{url}/v1"
timeout_seconds = 600
max_attempts = 1
params = {{ temperature = 0, max_tokens = 24 }}
"""


def install():
    done = ENVIRONMENT / "installed"
    if not done.exists() or done.read_text() != str(REQUIREMENTS):
        subprocess.run([sys.executable, "-m", "venv", "--clear", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin/pip", "install", "--no-compile", *REQUIREMENTS], check=True)
        done.write_text(str(REQUIREMENTS))


def is_serving(url):
    try:
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def converse(stack):
    client = Client(stack.url, stack.key)

    def ask(session, text):
        reply = client.chat(session, text)
        print(f"{session}: {text}\n  -> {reply}")
        return reply

    ask("owner", "My dog is called Biscuit.")
    remembered = "Biscuit" in ask("owner", "What is my dog called?")
    leaked = "Biscuit" in ask("stranger", "What is my dog called?")
    # More than the model takes, so this turn is answered only if the server's refusal is understood.
    filler = [{"role": role, "content": "Nice weather today. " * 5} for role in ("user", "assistant")] * 20
    stack.http.post("/v1/sessions/long/messages", json={"messages": filler}).raise_for_status()
    ask("long", "Say hello.")
    print(f"remembered in its session: {remembered}; known in another: {leaked}")
    return remembered and not leaked


def main():
    install()
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [
        str(ENVIRONMENT / "bin/transformers"),
        "serve",
        MODEL,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    command += ["--device", "cpu", "--dtype", "float32", "--max-model-len", "256"]
    with tempfile.TemporaryDirectory() as folder:
        server = Child("model server", command, Path(folder) / "model.log", env=dict(os.environ))
        try:
            server.wait_until(lambda: is_serving(url), timeout=1800)
            with Stack(CONFIG.format(model=MODEL, url=url)) as stack:
                return 0 if converse(stack) else 1
        finally:
            server.kill()


if __name__ == "__main__":
    sys.exit(main())
