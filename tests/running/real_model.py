"""A real chat model behind the `openai` engine. Run by `make real-model`, not by `make test`."""

from pathlib import Path

import httpx2
import pytest

from tests.support.servers import free_port
from turnlane.cli.embedded.child import Child
from turnlane.sdk import Client

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRANSFORMERS = Path(__file__).parents[2] / ".venv/model/bin/transformers"


@pytest.fixture
def model_url(tmp_path):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --device cpu --dtype float32".split()
    server = Child("transformers", [TRANSFORMERS, "serve", MODEL, *options], tmp_path / "model.log")

    def listening():
        try:
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    try:
        server.wait_until(listening, timeout=900)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()


@pytest.mark.timeout(1200)
def test_a_real_model_remembers_across_turns_and_not_across_sessions(model_url, make_stack):
    stack = make_stack(f"""
        default_agent = "smol"
        [agents.smol]
        engine = "openai"
        model = "{MODEL}"
        base_url = "{model_url}"
        params = {{ temperature = 0, max_tokens = 40 }}
    """)
    with Client(stack.url, stack.key) as client:
        client.chat("owner", "My dog is called Biscuit.")
        replies = {
            session: client.chat(session, "What is my dog called?") for session in ("owner", "stranger")
        }
    print(replies)
    assert "Biscuit" in replies["owner"]
    assert replies["stranger"] and "Biscuit" not in replies["stranger"]
