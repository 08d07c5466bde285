"""An ordinary Strands agent, behind its AG-UI adapter. It runs in an environment of its own."""

import os

import shop
import uvicorn
from ag_ui_strands import StrandsAgent, create_strands_app
from strands import Agent, tool
from strands.models.openai import OpenAIModel

client = {"base_url": shop.MODEL_URL, "api_key": "stand-in", "max_retries": 0}
agent = Agent(
    OpenAIModel(model_id="gpt-4o", client_args=client),
    system_prompt=shop.INSTRUCTIONS,
    tools=list(map(tool, shop.TOOLS)) if os.environ["OWN_TOOLS"] else [],
    callback_handler=None,
    retry_strategy=None,
)
uvicorn.run(create_strands_app(StrandsAgent(agent, "shop"), cors_enabled=False), port=int(os.environ["PORT"]))
