"""An ordinary agent of Microsoft Agent Framework."""

import openai
import shop
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient

sdk = openai.AsyncOpenAI(base_url=shop.MODEL_URL, api_key="stand-in", max_retries=0)
agent = Agent(OpenAIChatCompletionClient("gpt-4o", async_client=sdk), shop.INSTRUCTIONS, tools=shop.TOOLS)
