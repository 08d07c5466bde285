"""An ordinary LangChain agent."""

import shop
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="gpt-4o", base_url=shop.MODEL_URL, api_key="stand-in", max_retries=0)
agent = create_agent(model, shop.TOOLS, system_prompt=shop.INSTRUCTIONS)
