"""Checks that a real model remembers across turns and not across sessions, through each engine: `make real-model`.
It also has the model play a customer in a scenario.

It is not part of the test suite, since the first run downloads torch, transformers and a 135M-parameter
model. The libraries go in a virtual environment of their own, in ~/.cache/turnlane/real-model.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.conftest import NO_UPLOADS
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
SCENARIO = """
name: a customer who wants a bicycle
turns:
  - simulate: {agent: small, goal: Ask which bicycle is good for hills, max_turns: 2}
    expect: {matches: '\\w', never_calls: [refund]}
"""
FRAMEWORKS = ["langgraph", "pydantic-ai", "openai-agents", "agent-framework"]
AGENTS = """
import agent_framework, agents, pydantic_ai
from agent_framework.openai import OpenAIChatCompletionClient
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

model, server, brief = "{model}", dict(base_url="{url}/v1", api_key="unused"), dict(temperature=0, max_tokens=24)

by_langgraph = create_agent(ChatOpenAI(model=model, **server, **brief))
by_pydantic_ai = pydantic_ai.Agent(OpenAIChatModel(model, provider=OpenAIProvider(**server)), model_settings=brief)
by_openai_agents = agents.Agent(
    "small",
    model=agents.OpenAIChatCompletionsModel(model, AsyncOpenAI(**server)),
    model_settings=agents.ModelSettings(**brief),
)
by_agent_framework = agent_framework.Agent(OpenAIChatCompletionClient(model=model, **server), default_options=brief)
"""
for name in FRAMEWORKS:
    CONFIG += f'[agents.{name}]\nengine = "{name}"\ntarget = "small:by_{name.replace("-", "_")}"\n'
    CONFIG += "timeout_seconds = 600\nmax_attempts = 1\n"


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


def converse(stack, agent):
    client = Client(stack.url, stack.key)

    def ask(session, text):
        reply = client.chat(f"{agent} {session}", text, agent=agent)
        print(f"{agent}, {session}: {text}\n  -> {reply}")
        return reply

    ask("owner", "My dog is called Biscuit.")
    remembered = "Biscuit" in ask("owner", "What is my dog called?")
    leaked = "Biscuit" in ask("stranger", "What is my dog called?")
    # More than the model takes, so this turn is answered only if the server's refusal is understood.
    filler = [{"role": role, "content": "Nice weather today. " * 5} for role in ("user", "assistant")] * 20
    stack.http.post(f"/v1/sessions/{agent} long/messages", json={"messages": filler}).raise_for_status()
    ask("long", "Say hello.")
    print(f"remembered in its session: {remembered}; known in another: {leaked}")
    return remembered and not leaked


def simulate(stack):
    """The model is both the customer and the agent."""
    done = stack.cli("test", "bicycle.yaml", "--agent", "small", "--out", "simulated.jsonl", timeout=3600)
    print(done.stdout, done.stderr)
    if done.returncode == 0:
        for turn in map(json.loads, (stack.folder / "simulated.jsonl").read_text("utf-8").splitlines()):
            print(f"simulated customer: {turn['input']}\n  -> {turn['reply']}")
    return done.returncode == 0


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
    files = {"small.py": AGENTS.format(model=MODEL, url=url), "bicycle.yaml": SCENARIO}
    with tempfile.TemporaryDirectory() as folder:
        server = Child("model server", command, Path(folder) / "model.log", env=dict(os.environ))
        try:
            server.wait_until(lambda: is_serving(url), timeout=1800)
            with Stack(CONFIG.format(model=MODEL, url=url), files, env=NO_UPLOADS) as stack:
                passed = [converse(stack, agent) for agent in ("small", *FRAMEWORKS)]
                return 0 if all([*passed, simulate(stack)]) else 1
        finally:
            server.kill()


if __name__ == "__main__":
    sys.exit(main())
