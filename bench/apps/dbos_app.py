"""A workflow for each turn, on a queue that is partitioned by session."""

import json
import os
import uuid
from concurrent.futures import Future

import sqlalchemy as sa
import urllib3
from dbos import DBOS, SetEnqueueOptions
from engine import model_request, reply_to, run_tool
from flask import Flask, request

URL = os.environ["DATABASE_URL"]
READ = sa.text("SELECT role, content FROM messages WHERE session = :session ORDER BY id")
WRITE = sa.text(
    "INSERT INTO messages (session, role, content) VALUES (:session, 'user', :text), (:session, 'assistant', :reply)"
)
WRITE_TURN = sa.text("INSERT INTO messages (session, content) VALUES (:session, :turn)")

DBOS(config={"name": "bench", "system_database_url": URL, "log_level": "WARNING", "enable_otlp": False})
database = sa.create_engine(
    URL.replace("postgresql:", "postgresql+psycopg:"), pool_size=32, isolation_level="AUTOCOMMIT"
)
app = Flask(__name__)
# A handle's get_result polls, which would be unfair to DBOS.
waiting = {}
http = urllib3.PoolManager(maxsize=64)


@DBOS.step()
def run_engine(session, text):
    with database.connect() as db:
        reply = reply_to(len(db.execute(READ, {"session": session}).all()), text)
        db.execute(WRITE, {"session": session, "text": text, "reply": reply})
    return reply


@DBOS.workflow()
def run_turn(session, text, waiter):
    reply = run_engine(session, text)
    waiting.pop(waiter).set_result(reply)
    return reply


@DBOS.step()
def ask_model(session, new):
    """The second call also stores the turn, which spares DBOS a fourth step."""
    with database.connect() as db:
        history = [
            message for _, turn in db.execute(READ, {"session": session}) for message in json.loads(turn)
        ]
        url = f"{os.environ['MODEL_URL']}/chat/completions"
        message = http.request("POST", url, json=model_request(history + new)).json()["choices"][0]["message"]
        if not message.get("tool_calls"):
            db.execute(WRITE_TURN, {"session": session, "turn": json.dumps([*new, message])})
    return message


@DBOS.step()
def call_tool(message):
    return run_tool(message)


@DBOS.workflow()
def run_tool_turn(session, text, waiter):
    new = [{"role": "user", "content": text}]
    new.append(ask_model(session, new))
    new.append(call_tool(new[-1]))
    reply = ask_model(session, new)["content"]
    waiting.pop(waiter).set_result(reply)
    return reply


@app.get("/health")
def health():
    return {}


@app.post("/sessions/<session>/turns")
def submit(session):
    waiter = uuid.uuid4().hex
    reply = waiting[waiter] = Future()
    with SetEnqueueOptions(queue_partition_key=session):
        workflow = run_tool_turn if "agent" in request.json else run_turn
        turns.enqueue(workflow, session, request.json["input"], waiter)
    return {"reply": reply.result(timeout=60)}


with database.connect() as db:
    db.execute(
        sa.text("CREATE TABLE messages (id bigserial PRIMARY KEY, session text, role text, content text)")
    )
    db.execute(sa.text("CREATE INDEX ON messages (session, id)"))
DBOS.launch()
turns = DBOS.register_queue("turns", partition_concurrency=1, polling_interval_sec=0.01)
