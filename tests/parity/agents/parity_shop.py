"""What the agents of all the frameworks share."""

import os
from dataclasses import dataclass

import openai
from pydantic import BaseModel

MODEL_URL = os.environ["MODEL_URL"]
INSTRUCTIONS = "You work in a shop."
CARD = r"(\d{4} ){3}\d{4}"
client = openai.AsyncOpenAI(base_url=MODEL_URL, api_key="stand-in", max_retries=0)


@dataclass
class Customer:
    user_id: str
    name: str


class Ticket(BaseModel):
    topic: str
    urgent: bool


def order_status(order: str) -> dict[str, str]:
    """Say where an order is."""
    if order.isdecimal():
        raise ValueError("An order's number begins with a letter.")
    return {"order": order, "status": "shipped"}
