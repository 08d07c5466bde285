import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import openai
import pytest

from tests.support.loopback_only import STARTUP_FOLDER
from tests.support.model_server import calls, echo, say

MANUAL = Path(__file__).parents[2] / "docs" / "openai-api.md"


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("memory", ["conversation_id", "session"])
def test_the_agents_sdk_completes_two_turns_with_a_tool(
    service, model, conversation, text, memory, streamed, monkeypatch
):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "true")
    import agents

    @agents.function_tool
    def weather(city: str) -> str:
        return f"Sun in {city}"

    model.on(text, calls(("weather", {"city": "Oslo"})), say("It is sunny."))

    async def run():
        async with service.connect(openai.AsyncOpenAI) as sdk:
            agent = agents.Agent(
                name="Forecaster",
                instructions="Be brief.",
                model=agents.OpenAIResponsesModel("chat", sdk),
                tools=[weather],
            )
            session = agents.OpenAIConversationsSession(conversation_id=conversation, openai_client=sdk)
            options = {memory: session if memory == "session" else conversation}
            outputs = []
            for question in (text, f"{text} thanks"):
                if streamed:
                    result = agents.Runner.run_streamed(agent, question, **options)
                    async for _ in result.stream_events():
                        pass
                else:
                    result = await agents.Runner.run(agent, question, **options)
                outputs.append(result.final_output)
            return outputs, await session.pop_item(), await session.get_items()

    outputs, popped, left = asyncio.run(run())
    assert outputs == ["It is sunny.", f"echo: {text} thanks"]
    assert service.seen(f"{text} thanks") == [
        "Be brief.",
        text,
        None,
        "Sun in Oslo",
        "It is sunny.",
        f"{text} thanks",
    ]
    assert popped["content"][0]["text"] == outputs[1]
    assert [item["type"] for item in left] == [
        "message",
        "function_call",
        "function_call_output",
        "message",
        "message",
    ]


def test_llm_comply_reports_no_failure(service, model, monkeypatch):
    def answer(request):
        tools = request.body.get("tools")
        (calls((tools[0]["function"]["name"], {"location": "Oslo"})) if tools else echo)(request)

    monkeypatch.setattr(model, "default", answer)
    program, stack = Path(sys.executable).with_name("llm-comply"), service.stack
    command = [program, "-u", f"{stack.url}/v1", "-k", stack.key, "-m", "chat", "--json"]
    env = {"PYTHONPATH": STARTUP_FOLDER}
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    summary = json.loads(done.stdout)["summary"]
    assert summary["failed"] == 0 and summary["passed"] >= 10


def test_the_examples_in_the_manual_run(service, monkeypatch, capsys):
    monkeypatch.setenv("TURNLANE_API_KEY", service.stack.key)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    code = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL))
    assert "http://127.0.0.1:8750" in code
    names = {}
    exec(code.replace("http://127.0.0.1:8750", service.stack.url), names)
    names["client"].close()
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
