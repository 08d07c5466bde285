"""Pydantic AI agents of the kinds that its tutorials build, and a program that runs one with stored messages."""

import re
from dataclasses import replace

import parity_shop as shop
from parity_shop import Customer, Ticket
from pydantic_ai import (
    Agent,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    ModelRetry,
    RunContext,
    UserPromptPart,
)
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider


class Natively:
    def __init__(self, agent, metadata):
        self._agent, self._stored, self._open_call = agent, b"[]", None
        self._deps = Customer(**metadata) if agent.deps_type is Customer else None

    async def reply(self, session, text, photo):
        given = {"user_prompt": [text, BinaryContent.from_data_uri(photo)] if photo else text}
        if self._open_call:
            given = {"deferred_tool_results": DeferredToolResults(calls={self._open_call: text})}
        history = ModelMessagesTypeAdapter.validate_json(self._stored)
        result = await self._agent.run(message_history=history, deps=self._deps, **given)
        self._stored, self._open_call = result.all_messages_json(), None
        if not isinstance(result.output, DeferredToolRequests):
            return result.output
        [call] = result.output.calls
        self._open_call = call.tool_call_id
        return call.args_as_dict()["question"]


def model(name, kind=OpenAIChatModel):
    return kind(f"pydantic-ai-{name}", provider=OpenAIProvider(openai_client=shop.client))


reasoning = Agent(
    model("reasoning", OpenAIResponsesModel),
    system_prompt=shop.INSTRUCTIONS,
    tools=[shop.order_status],
    model_settings={"openai_send_reasoning_ids": True},
)
bank = Agent(model("bank"), deps_type=Customer, output_type=Ticket, system_prompt="You work in a bank.")


@bank.instructions
def by_name(ctx: RunContext[Customer]) -> str:
    return f"You serve {ctx.deps.name}."


@bank.system_prompt(dynamic=True)
def how_far(ctx: RunContext[Customer]) -> str:
    return f"The customer has just said: {ctx.prompt}"


@bank.tool
def balance(ctx: RunContext[Customer]) -> str:
    """The customer's balance."""
    return f"{ctx.deps.user_id} has 12.50."


def _redact(messages):
    def hidden(part):
        is_text = isinstance(part, UserPromptPart) and isinstance(part.content, str)
        return replace(part, content=re.sub(shop.CARD, "[card]", part.content)) if is_text else part

    return [replace(each, parts=list(map(hidden, each.parts))) for each in messages]


def _keep_three_exchanges(messages):
    starts = [at for at, each in enumerate(messages) if isinstance(each.parts[-1], UserPromptPart)]
    return messages[starts[-3:][0] :]


processors = Agent(
    model("processors"),
    instructions=shop.INSTRUCTIONS,
    tools=[shop.order_status],
    capabilities=[ProcessHistory(_redact), ProcessHistory(_keep_three_exchanges)],
)
retrying = Agent(model("retrying"), instructions=shop.INSTRUCTIONS, retries=2)


@retrying.tool_plain
def order_status(order: str) -> dict[str, str]:
    """Say where an order is."""
    try:
        return shop.order_status(order)
    except ValueError as error:
        raise ModelRetry(str(error)) from None


@retrying.output_validator
def is_helpful(output: str) -> str:
    if output == "No idea.":
        raise ModelRetry("Use the tool's result.")
    return output


_orders = Agent(model("delegation"), instructions="You find orders.", tools=[shop.order_status])
delegation = Agent(model("delegation"), instructions="You delegate.")


@delegation.tool
async def ask_orders(ctx: RunContext[None], request: str) -> str:
    """Ask the agent that knows about orders."""
    return (await _orders.run(request, usage=ctx.usage)).output


deferred = Agent(model("deferred"), output_type=[str, DeferredToolRequests], tools=[shop.order_status])


@deferred.tool_plain
def ask_customer(question: str) -> str:
    """Ask the customer something."""
    raise CallDeferred
