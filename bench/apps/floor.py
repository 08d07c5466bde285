"""Flask and Celery with no database: what the queue alone costs. Histories live in the one worker's memory."""

import os
import threading
import uuid
from collections import defaultdict

import redis
from celery import Celery
from engine import reply_to
from flask import Flask, request

queue = Celery(broker=f"redis+socket://{os.environ['REDIS_SOCKET']}")
queue.conf.update(task_ignore_result=True, worker_prefetch_multiplier=64)
replies = redis.Redis(unix_socket_path=os.environ["REDIS_SOCKET"])
histories = defaultdict(list)


@queue.task
def run_turn(session, text, reply_key):
    reply = reply_to(len(histories[session]), text)
    histories[session] += [text, reply]
    replies.rpush(reply_key, reply)


def create_app():
    app = Flask(__name__)
    producer, lock = queue.producer_pool.acquire(), threading.Lock()

    @app.get("/health")
    def health():
        return {}

    @app.post("/sessions/<session>/turns")
    def submit(session):
        reply_key = uuid.uuid4().hex
        with lock:
            run_turn.apply_async(
                (session, request.json["input"], reply_key), queue="turns-0", producer=producer
            )
        return {"reply": replies.blpop([reply_key], timeout=60)[1].decode()}

    return app
