"""A virtual object for each session, with the history as its state."""

import restate
from engine import reply_to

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


app = restate.app([chat])
