"""A model loop written by hand, on turn.astep, turn.acall_tool and turn.add_usage."""

import asyncio
import json
from functools import partial

import openai
import shop

client = openai.AsyncOpenAI(base_url=shop.MODEL_URL, api_key="stand-in", max_retries=0)


async def ask(turn):
    answer = await client.chat.completions.create(model="gpt-4o", messages=turn.messages)
    usage = answer.usage
    cached, reasoning = (
        usage.prompt_tokens_details.cached_tokens,
        usage.completion_tokens_details.reasoning_tokens,
    )
    turn.add_usage("gpt-4o", usage.prompt_tokens, usage.completion_tokens, cached, reasoning)
    return answer.choices[0].message


async def agent(turn):
    while (message := await turn.astep("ask", partial(ask, turn)))["tool_calls"]:
        wanted = [call["function"] for call in message["tool_calls"]]
        await asyncio.gather(
            *(turn.acall_tool(each["name"], **json.loads(each["arguments"])) for each in wanted)
        )
    yield message["content"]
