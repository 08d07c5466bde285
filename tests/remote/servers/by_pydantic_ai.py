"""An ordinary Pydantic AI agent, behind that framework's own AG-UI adapter."""

import os

import openai
import shop
import uvicorn
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route


def close_account(order: str) -> str:
    """Close the account of an order."""
    return shop.refund(order)


client = openai.AsyncOpenAI(base_url=shop.MODEL_URL, api_key="stand-in", max_retries=0)
agent = Agent(
    OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client)),
    instructions=shop.INSTRUCTIONS,
    tools=[*shop.TOOLS, Tool(close_account, requires_approval=True)] if os.environ["OWN_TOOLS"] else [],
    output_type=[str, DeferredToolRequests],
)


async def run(request):
    return await AGUIAdapter.dispatch_request(request, agent=agent, manage_system_prompt="client")


uvicorn.run(Starlette(routes=[Route("/", run, methods=["POST"])]), port=int(os.environ["PORT"]))
