"""The backend of a web chat: it serves the page and mints its tokens. Messages never pass through it.

In this folder:

    TURNLANE_CORS_ORIGINS=http://127.0.0.1:5000 turnlane up
    flask --app server run
"""

import hashlib
import os
import secrets

from flask import Flask, Response, jsonify, request, send_file

from turnlane.sdk import Client

# Where browsers reach Turnlane, which may not be where this process does.
PUBLIC_URL = os.environ.get("CHAT_TURNLANE_URL", "http://127.0.0.1:8750")

app = Flask(__name__)
turnlane = Client()


@app.get("/")
def page() -> Response:
    return send_file("index.html")


def session_of(visitor: str) -> str:
    # With sign-in, use the user's id. Never take a session id from the page: it could name anyone's.
    return "web-" + hashlib.sha256(visitor.encode()).hexdigest()[:32]


@app.route("/visitor", methods=["POST", "DELETE"])
def identify() -> Response:
    """Tell the page whose it is. DELETE ends a visit, so that the next person at this browser starts afresh."""
    known = request.cookies.get("visitor") if request.method == "POST" else None
    visitor = known or secrets.token_urlsafe(24)
    response = jsonify(session=session_of(visitor))
    # It lasts until the browser is closed, since the computer may be a shared one.
    response.set_cookie("visitor", visitor, httponly=True, samesite="Strict")
    return response


@app.post("/token")
def token() -> Response:
    if not (visitor := request.cookies.get("visitor")):
        return jsonify(session=None)
    session_id = session_of(visitor)
    options = {"agent": "concierge", "on_busy": "merge"}
    minted = turnlane.request("POST", f"/v1/sessions/{session_id}/tokens", json=options)
    return jsonify(session=session_id, token=minted["token"], url=f"{PUBLIC_URL}/v1")
