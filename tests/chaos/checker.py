"""Holds what the service stored, streamed and called back against what the clients were told."""

from tests.chaos.chaos_agent import fingerprint


async def check_session(client, record):
    """Yields (kind, detail) for each broken promise."""
    path = f"/v1/sessions/{record.session}"
    rows = (await client.call(record, "GET", f"{path}/messages?limit=1000"))["data"]
    turns = (await client.call(record, "GET", f"{path}/turns?limit=1000"))["data"]
    state = (await client.call(record, "GET", path))["state"]
    stored = [row["message"]["content"] for row in rows]
    inputs = [row["message"]["content"] for row in rows if row["message"]["role"] == "user"]
    completed = [
        (text, turn)
        for text, turn in zip(record.sent, record.ended, strict=True)
        if turn["status"] == "completed"
    ]
    expected = [text for text, _ in completed]

    for text in expected:
        if inputs.count(text) != 1:
            yield "doubled" if text in inputs else "lost", text
    for text in set(inputs) - set(expected):
        yield "stored though cancelled" if text in record.sent else "crossed an owner", text
    if sorted(inputs) == sorted(expected) and inputs != expected:
        yield "reordered", record.session
    if [(turn["id"], turn["seq"]) for turn in record.accepted] != [
        (turn["id"], seq) for seq, turn in enumerate(turns, 1)
    ]:
        yield "not the turns that were accepted", record.session
    elif turns != record.ended:
        yield "changed after it ended", record.session

    history = []
    for text, turn in completed:
        if turn["output_text"] != f"attempt {turn['attempts']} saw {fingerprint(history)} and {text}":
            yield "reply of a replaced attempt, or to another history", text
        history += [text, turn["output_text"]]
    if stored != history:
        yield "history differs from the replies", record.session
    if state.get("replies", 0) != len(completed):
        yield "state differs from the replies", record.session
    for turn in record.ended:
        if turn["status"] == "failed":
            yield "failed", turn["error"]
        if turn["id"] in record.streamed and record.streamed[turn["id"]] != (turn["output_text"] or ""):
            yield "streamed another text", turn["id"]


def check_callbacks(receiver, records):
    arrived = {}
    for callback in receiver.accepted():
        arrived.setdefault(callback.path, []).append(callback)
    for record in records:
        callbacks = arrived.get(f"/callbacks/{record.owner}/{record.session}", [])
        if record.callback_url and [callback.turn for callback in callbacks] != record.ended:
            yield "callbacks missing, wrong or out of order", record.session
