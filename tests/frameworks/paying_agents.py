"""One agent in each framework that can ask a question. It redacts cards, and pays with the customer's token."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import agent_framework as af
import openai
import pydantic_ai
from agent_framework.openai import OpenAIChatCompletionClient
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain.tools import ToolRuntime
from langchain_openai import ChatOpenAI
from langgraph.types import interrupt
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from turnlane.sdk import TurnContext

CONNECTION = {"base_url": os.environ["MODEL_URL"], "api_key": "stand-in", "max_retries": 0}
CARD = r"\d{16}"
client = openai.AsyncOpenAI(**CONNECTION)


@dataclass
class Customer:
    turn: TurnContext


def paid(customer, euros):
    token = customer.turn.secrets["bank"]
    with Path(f"paid {customer.turn.session_id}").open("a") as file:
        print(euros, token, file=file)
    return f"Paid {euros} with {token}." + " The card was 4111111111111111." * (euros == 41)


def _langgraph():
    def pay(euros: int, runtime: ToolRuntime[Customer]) -> str:
        """Pay."""
        return paid(runtime.context, euros)

    def ask(question: str) -> str:
        """Ask the customer."""
        return interrupt(question)

    redacting = PIIMiddleware("card", detector=CARD, apply_to_tool_results=True)
    model = ChatOpenAI(model="own", **CONNECTION)
    return create_agent(model, [pay, ask], context_schema=Customer, middleware=[redacting])


def _pydantic_ai():
    def pay(ctx: pydantic_ai.RunContext[Customer], euros: int) -> str:
        said = paid(ctx.deps, euros)
        return pydantic_ai.ToolReturn(said, content="It takes a week.") if euros == 7 else said

    def ask(question: str) -> str:
        raise pydantic_ai.CallDeferred

    def redacted(part):
        is_given = part.part_kind in ("user-prompt", "tool-return")
        return replace(part, content=re.sub(CARD, "[card]", part.content)) if is_given else part

    redacting = ProcessHistory(lambda all: [replace(m, parts=list(map(redacted, m.parts))) for m in all])
    model = OpenAIChatModel("own", provider=OpenAIProvider(openai_client=client))
    return pydantic_ai.Agent(model, deps_type=Customer, tools=[pay, ask], capabilities=[redacting])


def make_context(turn):
    return {"customer": Customer(turn)}


def _agent_framework():
    def pay(euros: int, ctx: af.FunctionInvocationContext) -> str:
        return paid(ctx.kwargs["customer"], euros)

    @af.agent_middleware
    async def redact(context, call_next):
        context.messages = [af.Message(m.role, [re.sub(CARD, "[card]", m.text)]) for m in context.messages]
        await call_next()

    schema = {"type": "object", "properties": {"question": {"type": "string"}}}
    ask = af.FunctionTool(name="ask", description="Ask the customer.", input_model=schema)
    return af.Agent(
        OpenAIChatCompletionClient("own", async_client=client), tools=[pay, ask], middleware=[redact]
    )


langgraph, pydantic_ai_, agent_framework = _langgraph(), _pydantic_ai(), _agent_framework()
