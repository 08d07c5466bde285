"""The graph with its own PostgreSQL checkpointer, behind a small HTTP server in the same process.

python langgraph_app.py PORT
"""

import asyncio
import os
import sys

import uvloop
from aiohttp import web
from graph import agent
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool


async def submit(request):
    message = {"role": "user", "content": (await request.json())["input"]}
    config = {"configurable": {"thread_id": request.match_info["session"]}}
    state = await agent.ainvoke({"messages": [message]}, config)
    return web.json_response({"reply": state["messages"][-1].content})


async def main():
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(
        os.environ["DATABASE_URL"], max_size=16, kwargs=options, open=False
    ) as pool:
        agent.checkpointer = AsyncPostgresSaver(pool)
        await agent.checkpointer.setup()
        app = web.Application()
        app.router.add_post("/sessions/{session}/turns", submit)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", int(sys.argv[1])).start()
        print("Listening", flush=True)
        await asyncio.Event().wait()


uvloop.run(main())
