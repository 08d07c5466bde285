"""A LangChain agent that ships an order and delegates its packing, and the agent that packs."""

import json
import secrets
import zlib
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig


def _note(what, order):
    with Path("shipping.txt").open("a") as ledger:
        print(what, order, file=ledger)


def ship(order: str, config: RunnableConfig) -> str:
    """Send an order."""
    _note("ship", order)
    config["configurable"]["turn"].attach(order.encode(), "receipt.txt", "text/plain")
    return "shipped"


def pack(order: str) -> str:
    _note("pack", order)
    return "packed"


def packer(turn):
    if turn.trigger != "message":
        # Staff have resolved its call.
        texts = (each["content"] or "" for each in turn.history)
        order = next(text for text in texts if text.startswith("order"))
        return f"{order} resolved"
    return f"{turn.text} {turn.call_tool('pack', order=turn.text)}"


def checksum(content):
    """Of a message's images."""
    images = [part["image_url"]["url"] for part in content if isinstance(part, dict) and "image_url" in part]
    return f"{zlib.crc32(json.dumps(images).encode()):x}"


class Clerk(BaseChatModel):
    """Its reply to an order shows each order and photo that it has seen."""

    @property
    def _llm_type(self):
        return "clerk"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages))])

    def _answer(self, messages):
        last = max(place for place, each in enumerate(messages) if each.type == "human")
        order, results = messages[last].text, [each for each in messages[last:] if each.type == "tool"]
        if not order.startswith("order"):
            return AIMessage("Noted.")
        calls = [("ship", {"order": order}), ("delegate", {"agent": "packer", "input": order})]
        for name, arguments in calls[len(results) :][:1]:
            return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": secrets.token_hex(8)}])
        orders = (each for each in messages if each.type == "human" and each.text.startswith("order"))
        return AIMessage(" ".join(f"{each.text}:{checksum(each.content)}" for each in orders))


clerk = create_agent(Clerk(), [ship])
