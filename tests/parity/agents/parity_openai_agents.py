"""OpenAI Agents SDK agents of the kinds that its examples build, and a program that runs one with a session."""

from dataclasses import dataclass

import agents
import parity_shop as shop
from agents import Agent, GuardrailFunctionOutput, RunContextWrapper, Runner, function_tool, handoff
from agents.extensions.handoff_filters import remove_all_tools


@dataclass
class Passenger(shop.Customer):
    seat: str | None = None
    transfers: int = 0


class Natively:
    def __init__(self, agent, metadata):
        self._agent, self._context = agent, Passenger(**metadata)
        # A session would bring back, in the next turn, what a handoff's filter has removed.
        self._session, self._items = None if agent is filtered_handoff else agents.SQLiteSession("ana"), []

    async def reply(self, session, text, photo):
        parts = [
            {"type": "input_text", "text": text},
            {"type": "input_image", "image_url": photo, "detail": "auto"},
        ]
        given = [*self._items, {"role": "user", "content": parts if photo else text}]
        result = await Runner.run(self._agent, given, session=self._session, context=self._context)
        self._agent, self._items = result.last_agent, [] if self._session else result.to_input_list()
        return result.final_output


def agent(shape, name="shop", kind=agents.OpenAIChatCompletionsModel, **options):
    options.setdefault("instructions", f"You are {name}.")
    return Agent(name=name, model=kind(f"openai-agents-{shape}", shop.client), **options)


order_status = function_tool(shop.order_status)
plain = agent("plain", tools=[order_status])
failing_tool = agent("failing_tool", tools=[order_status])
reasoning = agent("reasoning", kind=agents.OpenAIResponsesModel, tools=[order_status])
_orders = agent("agents_as_tools", "orders", tools=[order_status])
agents_as_tools = agent("agents_as_tools", tools=[_orders.as_tool("ask_orders", "Ask about orders.")])


@function_tool
def change_seat(run: RunContextWrapper[Passenger], seat: str) -> str:
    """Give the customer another seat."""
    before, run.context.seat = run.context.seat, seat
    return f"From {before} to {seat}."


def _about(run: RunContextWrapper[Passenger], _) -> str:
    return f"You change seats for {run.context}."


def _count(run: RunContextWrapper[Passenger]) -> None:
    run.context.transfers += 1


def _airline(shape, **options):
    seats = agent(shape, "seats", instructions=_about, tools=[change_seat])
    triage = agent(
        shape, "triage", tools=[order_status], handoffs=[handoff(seats, on_handoff=_count, **options)]
    )
    seats.handoffs.append(triage)
    return triage


airline = _airline("airline")
filtered_handoff = _airline("filtered_handoff", input_filter=remove_all_tools)
_checker = agent("guarded.checker", "checker")


@agents.input_guardrail
async def is_on_topic(run, _, given):
    verdict = (await Runner.run(_checker, given, context=run.context)).final_output
    return GuardrailFunctionOutput(verdict, tripwire_triggered="off topic" in verdict)


@agents.output_guardrail
async def has_a_topic(run, _, ticket):
    return GuardrailFunctionOutput(None, tripwire_triggered=not ticket.topic)


guarded = agent(
    "guarded",
    tools=[order_status],
    output_type=shop.Ticket,
    input_guardrails=[is_on_topic],
    output_guardrails=[has_a_topic],
)
