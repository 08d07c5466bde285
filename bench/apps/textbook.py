"""Flask and Celery as tutorials have them: an ORM, a result backend, and hash queues to keep order."""

import os
import zlib

import sqlalchemy as sa
from celery import Celery
from engine import reply_to
from flask import Flask, request
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

QUEUES = 4
REDIS = f"redis+socket://{os.environ['REDIS_SOCKET']}"

queue = Celery(broker=REDIS, backend=REDIS)
database = sa.create_engine(os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:"))


class Base(DeclarativeBase):
    pass


class Message(Base):
    __tablename__ = "messages"

    id: Mapped[int] = mapped_column(primary_key=True)
    session: Mapped[str] = mapped_column(index=True)
    role: Mapped[str]
    content: Mapped[str]


@queue.task
def run_turn(session, text):
    with Session(database) as db, db.begin():
        history = db.scalars(sa.select(Message).filter_by(session=session).order_by(Message.id)).all()
        reply = reply_to(len(history), text)
        db.add(Message(session=session, role="user", content=text))
        db.add(Message(session=session, role="assistant", content=reply))
    return reply


def create_app():
    Base.metadata.create_all(database)
    app = Flask(__name__)

    @app.get("/health")
    def health():
        return {}

    @app.post("/sessions/<session>/turns")
    def submit(session):
        name = f"turns-{zlib.crc32(session.encode()) % QUEUES}"
        return {"reply": run_turn.apply_async((session, request.json["input"]), queue=name).get(timeout=60)}

    return app
