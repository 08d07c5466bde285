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


@app.post("/token")
def token() -> Response:
    # With sign-in, use the user's id. Never take a session id from the page: it could name anyone's.
    visitor = request.cookies.get("visitor") or secrets.token_urlsafe(24)
    session_id = "web-" + hashlib.sha256(visitor.encode()).hexdigest()[:32]
    options = {"agent": "concierge", "on_busy": "merge"}
    minted = turnlane.request("POST", f"/v1/sessions/{session_id}/tokens", json=options)
    response = jsonify(token=minted["token"], url=f"{PUBLIC_URL}/v1/sessions/{session_id}")
    response.set_cookie("visitor", visitor, max_age=30 * 86_400, httponly=True, samesite="Strict")
    return response
