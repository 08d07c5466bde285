"""What a session keeps about its model servers: what each refused, and which messages each wrote.

It is kept beside the window, and not in the messages, where a client would pass it on.
"""

import hashlib
from collections.abc import Hashable, Sequence

from pydantic import BaseModel, ValidationError

from turnlane.config.agents import Agent, ModelAgent
from turnlane.config.model_servers import chosen_url
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.engines.prompt.concessions import Concession, Concessions, first_index
from turnlane.engines.prompt.fields import authorship_key, has_author
from turnlane.runtime.attempt import AttemptInput

KEY = "servers"
MAX_SERVERS = 8
MAX_SPANS = 200


class _Memory(BaseModel):
    concessions: dict[str, list[Concession]] = {}
    # Each is (start, end, server): that server wrote the calls and provider's fields in history[start:end].
    written: list[tuple[int, int, str]] = []


def server_of(agent: Agent) -> str:
    url = chosen_url(agent) if isinstance(agent, ModelAgent) else None
    names = [agent.engine, url, *(getattr(agent, name, None) for name in ("model", "target"))]
    return hashlib.blake2b(ascii(names).encode(), digest_size=6).hexdigest()


def recall(agent: Agent, attempt: AttemptInput) -> Concessions:
    if not attempt.window_state:
        return frozenset()
    return frozenset(_read(attempt).concessions.get(server_of(agent), ()))


def authors(agent: Agent, attempt: AttemptInput, start: int) -> dict[Hashable, bool]:
    """Map each message's `authorship_key` to whether this agent's server wrote it.

    A message whose author is not known is left out.
    """
    server, history = server_of(agent), attempt.history
    spans = [*_read(attempt).written, (len(history) - attempt.resent, len(history), server)]
    return {
        authorship_key(message): writer == server
        for first, end, writer in sorted(spans, key=lambda span: span[2] == server)
        for message in history[max(first, start) : end]
        if has_author(message)
    }


def remember(
    agent: Agent, attempt: AttemptInput, concessions: Concessions, own: Sequence[Message], end: int
) -> Json:
    """Return what to add to the window's state, so that later turns know this server's refusals and messages.

    `own` are the messages that it wrote in this turn, which end the history at `end`.
    """
    wrote = any(map(has_author, own))
    if not (concessions or wrote or attempt.resent or KEY in (attempt.window_state or ())):
        return {}
    memory, server, history = _read(attempt), server_of(agent), attempt.history
    if concessions:
        start = first_index(concessions)
        useful = sorted(
            each._replace(kind="text") if each.kind == "result" else each
            for each in concessions
            if each.kind not in ("start", "exchange") or max(each.number, each.end) >= start
        )
        others = [pair for pair in memory.concessions.items() if pair[0] != server]
        memory.concessions = dict([*others, (server, useful)][-MAX_SERVERS:])
    if any(map(has_author, history[len(history) - attempt.resent :])):
        memory.written.append((len(history) - attempt.resent, len(history), server))
    if wrote:
        first = end - len(own)
        if memory.written and (last := memory.written[-1])[2] == server:
            between = [*history[last[1] :], *attempt.input, *attempt.resumed, *attempt.progress]
            if not any(map(has_author, between[: first - last[1]])):
                first = memory.written.pop()[0]
        memory.written = [*memory.written, (first, end, server)][-MAX_SPANS:]
    return {KEY: memory.model_dump(mode="json")} if memory.concessions or memory.written else {}


def _read(attempt: AttemptInput) -> _Memory:
    """Read what the session has kept. If that does not match the history it is dropped, and learnt again."""
    try:
        memory = _Memory.model_validate((attempt.window_state or {}).get(KEY, {}))
    except ValidationError:
        return _Memory()
    places = [c for each in memory.concessions.values() for c in each if c.kind in ("start", "exchange")]
    fits = all(max(each.number, each.end) <= len(attempt.history) for each in places)
    return memory if fits else _Memory()
