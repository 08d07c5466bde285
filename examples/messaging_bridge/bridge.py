"""A bridge between a messaging platform and Turnlane: its webhooks come in, and replies go back out.

In this folder:

    TURNLANE_CALLBACK_ALLOW=127.0.0.1 turnlane up
    export TURNLANE_WEBHOOK_SECRET=$(turnlane keys secret) PLATFORM_TOKEN=$(openssl rand -hex 16)
    flask --app bridge run &
    curl 127.0.0.1:5000/inbound -H "Authorization: Bearer $PLATFORM_TOKEN" \\
        --json '{"id": "m1", "from": "+15550100", "text": "My name is Ada"}'

Replies, the agent's and those typed in the console, are printed, or posted to PLATFORM_URL.
For a real platform, change `inbound` and `send`.
"""

import hmac
import os
import sqlite3
from contextlib import closing

import httpx2
from flask import Flask, abort, request

from turnlane.sdk import Client, InvalidCallback, Turn, TurnlaneError, verify_callback

WEBHOOK_SECRET = os.environ["TURNLANE_WEBHOOK_SECRET"]
PLATFORM_AUTHORIZATION = f"Bearer {os.environ['PLATFORM_TOKEN']}"
PLATFORM_URL = os.environ.get("PLATFORM_URL")
CALLBACK_URL = os.environ.get("BRIDGE_URL", "http://127.0.0.1:5000") + "/callbacks"
DATABASE = os.environ.get("BRIDGE_DATABASE", "bridge.sqlite")
APOLOGY = "Sorry, something went wrong. Please send that again."

app = Flask(__name__)
# Platforms wait only a few seconds for a webhook, and then send it again themselves.
turnlane = Client(timeout=3, retry_seconds=2)


@app.post("/inbound")
def inbound() -> tuple[str, int]:
    if not hmac.compare_digest(
        request.headers.get("Authorization", "").encode(), PLATFORM_AUTHORIZATION.encode()
    ):
        abort(401)
    match request.json:
        case {"id": str(message_id), "from": str(sender), "text": str(text)}:
            # The platform's message id is the idempotency key, so a repeated webhook makes no second turn.
            turnlane.submit(
                f"sms:{sender}",
                text,
                agent="messenger",
                callback_url=CALLBACK_URL,
                idempotency_key=message_id,
            )
            return "", 204
    return 'Send {"id", "from", "text"}, each a string.', 400


@app.post("/callbacks")
def callback() -> tuple[str, int]:
    try:
        delivery = verify_callback(request.get_data(), request.headers, WEBHOOK_SECRET)
    except InvalidCallback:
        abort(401)
    text = reply_of(delivery.turn)
    with closing(sqlite3.connect(DATABASE)) as db, db:
        # A callback arrives at least once.
        db.execute("CREATE TABLE IF NOT EXISTS sent (delivery_id TEXT PRIMARY KEY)")
        if text and not db.execute("SELECT 1 FROM sent WHERE delivery_id = ?", [delivery.id]).fetchone():
            # If this raises, Turnlane gets a 500, holds the session's later replies back and tries again.
            send(delivery.turn.session_id.removeprefix("sms:"), text, delivery.id)
            db.execute("INSERT OR IGNORE INTO sent VALUES (?)", [delivery.id])
    return "", 204


@app.errorhandler(TurnlaneError)
def refused(error: TurnlaneError) -> tuple[str, int]:
    """After a 429 or a 503 the platform sends its webhook again."""
    return error.message, error.status


def reply_of(turn: Turn) -> str | None:
    """An agent's reply or a person's. Of a merged burst only the last turn speaks, and a paused one has no text."""
    if turn.merged_into:
        return None
    match turn.kind, turn.status, turn.input:
        # A person's reply that was appended with this bridge's URL, but without `as_reply`.
        case "append", "completed", [{"role": "assistant", "content": str(text)}]:
            return text
    return APOLOGY if turn.status == "failed" else turn.output_text


def send(recipient: str, text: str, key: str) -> None:
    if PLATFORM_URL is None:
        print(f"to {recipient}: {text}", flush=True)
        return
    # The key covers a crash between this request and the row that records it.
    headers = {"Authorization": PLATFORM_AUTHORIZATION, "Idempotency-Key": key}
    httpx2.post(PLATFORM_URL, json={"to": recipient, "text": text}, headers=headers).raise_for_status()
