"""An ordinary Pydantic AI agent."""

import openai
import shop
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

client = openai.AsyncOpenAI(base_url=shop.MODEL_URL, api_key="stand-in", max_retries=0)
model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client))
agent = Agent(model, instructions=shop.INSTRUCTIONS, tools=shop.TOOLS)
