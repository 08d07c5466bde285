import shop
from agents import Agent, OpenAIChatCompletionsModel, function_tool
from openai import AsyncOpenAI

client = AsyncOpenAI(base_url=shop.MODEL_URL, api_key="stand-in", max_retries=0)
agent = Agent(
    name="Shop",
    instructions=shop.INSTRUCTIONS,
    model=OpenAIChatCompletionsModel("gpt-4o", client),
    tools=[function_tool(tool) for tool in shop.TOOLS],
)
