"""The LangGraph agent that Turnlane and LangGraph's own checkpointer both run."""

import os

from engine import look_up
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

agent = create_agent(
    ChatOpenAI(model="gpt-4o", base_url=os.environ["MODEL_URL"], api_key="unused"), [look_up]
)
