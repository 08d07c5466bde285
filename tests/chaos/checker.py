"""Holds what the service stored, streamed and called back against what the clients were told."""

from collections import defaultdict

from tests.chaos.chaos_agent import fingerprint


async def check_session(client, record):
    """Yields (kind, detail) for each broken promise."""
    path = f"/v1/sessions/{record.session}"
    rows = (await client.call(record, "GET", f"{path}/messages?limit=1000"))["data"]
    turns = (await client.call(record, "GET", f"{path}/turns?limit=1000"))["data"]
    state = (await client.call(record, "GET", path))["state"]
    stored = [row["message"] for row in rows]
    inputs = [row["message"]["content"] for row in rows if row["message"]["role"] == "user"]
    # A cancelled turn is kept if it had begun to call tools.
    kept = [(text, turn) for text, turn in zip(record.sent, record.ended, strict=True) if turn["output"]]
    completed = [turn for turn in record.ended if turn["status"] == "completed"]
    expected = [text for text, _ in kept]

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
    said = []
    for text, turn in kept:
        right = f"attempt {turn['attempts']} saw {fingerprint(said)} and {text}"
        if turn["status"] == "completed" and turn["output_text"] != right:
            yield "reply of a replaced attempt, or to another history", text
        history += [{"role": "user", "content": text}, *turn["output"]]
        said += filter(None, [text, turn["output_text"]])
    if stored != history:
        yield "history differs from the replies", record.session
    if state.get("replies", 0) != len(completed):
        yield "state differs from the replies", record.session
    # A call that ends just as its turn is cancelled may change the state and leave no result.
    began = sum(bool(turn["output"][0].get("tool_calls")) for _, turn in kept)
    results = sum(message["content"] == "paid" for message in stored)
    if not results <= state.get("paid", 0) <= began:
        yield "state differs from the tool calls", f"{record.session}: {state}, {results} of {began} ended"
    for turn in record.ended:
        if record.tool_events.get(turn["id"], _tool_events(turn)) != _tool_events(turn):
            yield "streamed other tool calls", turn["id"]
        if turn["status"] == "failed":
            yield "failed", turn["error"]
        if turn["id"] in record.streamed and record.streamed[turn["id"]] != (turn["output_text"] or ""):
            yield "streamed another text", turn["id"]


def _tool_events(turn):
    return [
        ("tool_result", each["tool_call_id"])
        if each["role"] == "tool"
        else ("tool_call", each["tool_calls"][0]["id"])
        for each in turn["output"] or ()
        if each["role"] == "tool" or each.get("tool_calls")
    ]


def check_tools(ledger):
    """`ledger` is what the tools themselves wrote down."""
    attempts = defaultdict(list)
    for line in ledger.splitlines():
        what, text, attempt = line.split()
        attempts[what, text].append(int(attempt))
    for (what, text), numbers in attempts.items():
        if what == "wire" and len(numbers) > 1:
            yield "an at_most_once tool ran twice", text
        if what == "saved" and max(attempts.get(("pay", text), ()), default=0) > min(numbers):
            yield "a saved call ran again", text


def check_callbacks(receiver, records):
    arrived = {}
    for callback in receiver.accepted():
        arrived.setdefault(callback.path, []).append(callback)
    for record in records:
        callbacks = arrived.get(f"/callbacks/{record.owner}/{record.session}", [])
        if record.callback_url and [callback.turn for callback in callbacks] != record.ended:
            yield "callbacks missing, wrong or out of order", record.session
