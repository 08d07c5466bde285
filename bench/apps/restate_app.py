"""A virtual object for each session, with the history as its state."""

import os
from functools import cache

import aiohttp
import restate
from engine import model_request, reply_to, run_tool

chat = restate.VirtualObject("Chat")


@chat.handler()
async def turn(context: restate.ObjectContext, text: str) -> str:
    history = await context.get("history") or []

    # Async, which spares it the SDK's hop to a thread.
    async def engine() -> str:
        return reply_to(len(history), text)

    reply = await context.run_typed("engine", engine)
    new = [{"role": "user", "content": text}, {"role": "assistant", "content": reply}]
    context.set("history", history + new)
    return reply


@cache
def http():
    return aiohttp.ClientSession()


@chat.handler()
async def tools(context: restate.ObjectContext, text: str) -> str:
    messages = [*(await context.get("history") or []), {"role": "user", "content": text}]

    async def model() -> dict:
        url = f"{os.environ['MODEL_URL']}/chat/completions"
        async with http().post(url, json=model_request(messages)) as response:
            return (await response.json())["choices"][0]["message"]

    async def tool() -> dict:
        return run_tool(messages[-1])

    for step in (model, tool, model):
        messages.append(await context.run_typed(step.__name__, step))
    context.set("history", messages)
    return messages[-1]["content"]


app = restate.app([chat])
