"""One workflow of one step, on a queue that is partitioned by session."""

import os
import uuid
from concurrent.futures import Future

import sqlalchemy as sa
from dbos import DBOS, SetEnqueueOptions
from engine import reply_to
from flask import Flask, request

URL = os.environ["DATABASE_URL"]
READ = sa.text("SELECT role, content FROM messages WHERE session = :session ORDER BY id")
WRITE = sa.text(
    "INSERT INTO messages (session, role, content) VALUES (:session, 'user', :text), (:session, 'assistant', :reply)"
)

DBOS(config={"name": "bench", "system_database_url": URL, "log_level": "WARNING", "enable_otlp": False})
database = sa.create_engine(
    URL.replace("postgresql:", "postgresql+psycopg:"), pool_size=32, isolation_level="AUTOCOMMIT"
)
app = Flask(__name__)
# A handle's get_result polls, which would be unfair to DBOS.
waiting = {}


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


@app.get("/health")
def health():
    return {}


@app.post("/sessions/<session>/turns")
def submit(session):
    waiter = uuid.uuid4().hex
    reply = waiting[waiter] = Future()
    with SetEnqueueOptions(queue_partition_key=session):
        turns.enqueue(run_turn, session, request.json["input"], waiter)
    return {"reply": reply.result(timeout=60)}


with database.connect() as db:
    db.execute(
        sa.text("CREATE TABLE messages (id bigserial PRIMARY KEY, session text, role text, content text)")
    )
    db.execute(sa.text("CREATE INDEX ON messages (session, id)"))
DBOS.launch()
turns = DBOS.register_queue("turns", partition_concurrency=1, polling_interval_sec=0.01)
