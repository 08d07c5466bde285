"""Agent Framework agents of the kinds that its tutorials build, and a program that runs one with a stored session."""

import json
import re

import agent_framework as af
import parity_shop as shop
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient


class Natively:
    def __init__(self, agent, metadata):
        self._agent, self._open_call = agent, None
        self._stored = json.dumps(agent.create_session().to_dict())

    async def reply(self, session, text, photo):
        given = af.Message("user", [text, af.Content.from_uri(photo)] if photo else [text])
        if self._open_call:
            given = af.Message("tool", [af.Content.from_function_result(self._open_call, result=text)])
        session = af.AgentSession.from_dict(json.loads(self._stored))
        response = await self._agent.run(given, session=session, stream=True).get_final_response()
        self._stored, self._open_call = json.dumps(session.to_dict()), None
        for call in response.user_input_requests:
            self._open_call = call.call_id
            return call.parse_arguments()["question"]
        return response.value or response.messages[-1].text


def agent(shape, tools=(shop.order_status,), kind=OpenAIChatCompletionClient, **options):
    client = kind(f"agent-framework-{shape}", async_client=shop.client)
    return af.Agent(client, shop.INSTRUCTIONS, tools=list(tools), **options)


plain = agent("plain")
reasoning = agent("reasoning", kind=OpenAIChatClient, default_options={"store": False})
structured = agent("structured", default_options={"response_format": shop.Ticket})
agents_as_tools = agent("agents_as_tools", [agent("agents_as_tools", name="ask_orders").as_tool()])
_question = {"type": "object", "properties": {"question": {"type": "string"}}}
_ask = af.FunctionTool(name="ask_customer", description="Ask the customer something.", input_model=_question)
declared_tool = agent("declared_tool", [shop.order_status, _ask])


@af.agent_middleware
async def redact(context, call_next):
    context.messages = [af.Message(m.role, [re.sub(shop.CARD, "[card]", m.text)]) for m in context.messages]
    await call_next()


@af.function_middleware
async def stamp(context, call_next):
    await call_next()
    context.result = [af.Content.from_text(f"Checked: {context.result[0].text}")]


middleware = agent("middleware", middleware=[redact, stamp])


class Names(af.ContextProvider):
    async def before_run(self, *, context, state, **_):
        context.extend_instructions(
            self.source_id, f"You serve {state.get('name')}, in turn {state.get('turns')}."
        )

    async def after_run(self, *, context, state, **_):
        state["turns"] = state.get("turns", 0) + 1
        if found := re.search(r"My name is (\w+)", context.input_messages[-1].text):
            state["name"] = found[1]


memory = agent("memory", context_providers=[Names("names")])
_compacting = af.CompactionProvider(
    before_strategy=af.SlidingWindowStrategy(keep_last_groups=6),
    after_strategy=af.ToolResultCompactionStrategy(keep_last_tool_call_groups=1),
)
compaction = agent("compaction", context_providers=[af.InMemoryHistoryProvider(), _compacting])
