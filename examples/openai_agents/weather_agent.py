"""An existing openai-agents agent, given memory and a queue by the one function at the end.

From this folder, after `pip install openai-agents` and with OPENAI_API_KEY set: `turnlane up`.
"""

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI

from turnlane.sdk import TurnContext


@function_tool
def forecast(city: str) -> str:
    """Tomorrow's weather."""
    return f"Sunny in {city}."


agent = Agent(
    name="Weather",
    instructions="Answer questions about the weather.",
    # Turnlane does the retrying: it takes the SDK's errors with status 429 or 5xx as passing.
    model=OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(max_retries=0)),
    tools=[forecast],
)


async def reply(turn: TurnContext):
    """Streams the agent's text. Its tool calls stay inside the run, so the history holds text alone."""
    run = Runner.run_streamed(agent, turn.messages, run_config=RunConfig(tracing_disabled=True))
    try:
        async for event in run.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta
    finally:
        run.cancel()
