"""A graph's own state keys, kept in the session's state."""

import base64
import threading
from contextlib import suppress
from typing import Any

from langgraph._internal._serde import build_serde_allowlist
from langgraph.channels import EphemeralValue, UntrackedValue
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import EmptyChannelError
from langgraph.graph.state import CompiledStateGraph

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, clean, copy_json
from turnlane.core.step import SavedStep
from turnlane.engines.failures import describe
from turnlane.engines.running import RunningAttempt

Graph = CompiledStateGraph[Any, Any, Any, Any]

KEY = "langgraph"
# What tools did besides answering, by their steps' keys, until a turn completes and the state includes it.
_EFFECTS = "__effects__"
_PACKED = "__packed__"
_OF_ONE_TURN = ("messages", "structured_response")


class GraphState:
    def __init__(self, graph: Graph, run: RunningAttempt) -> None:
        self._run = run
        self._channels = {
            key: channel
            for key, channel in graph.builder.channels.items()
            if key not in _OF_ONE_TURN and not isinstance(channel, EphemeralValue | UntrackedValue)
        }
        # Clients can write a session's state, so it may name no class that the graph's schemas do not.
        allowed = build_serde_allowlist(schemas=list(graph.builder.schemas), channels=graph.channels)
        self._serializer = JsonPlusSerializer(allowed_msgpack_modules=allowed)
        self._lock = threading.Lock()
        self._at_start = run.turn.state.get(KEY, {})

    def load(self) -> dict[str, Any]:
        """With the updates by tools of turns that never completed. This turn's come when it meets their calls."""
        try:
            values = {k: self._unpack(v) for k, v in self._at_start.items() if k in self._channels}
            for effect in self._at_start.get(_EFFECTS, {}).values():
                if effect["turn"] != self._run.attempt.root_id and not effect["nested"]:
                    for part in self._unpack(effect["parts"]):
                        self._apply(part.get("update", {}), values)
        except Exception as error:
            message = f'The session\'s state["{KEY}"] cannot be read ({describe(error)}).'
            raise EngineError(message, code="invalid_state") from error
        return values

    def store(self, values: dict[str, Any]) -> None:
        packed = {key: self._pack(value, key) for key, value in values.items() if key in self._channels}
        # A key of the graph's former version, or of another agent's graph, is not this graph's to drop.
        others = {key: value for key, value in self._at_start.items() if key != _EFFECTS}
        if kept := others | packed:
            self._run.turn.state[KEY] = kept
        else:
            self._run.turn.state.pop(KEY, None)

    def save_effect(self, key: str, parts: list[Json], nested: bool) -> None:
        """From within the step `key`. The tool has done its work, so this must not fail it."""
        with self._lock, suppress(EngineError):
            effect = {
                "turn": self._run.attempt.root_id,
                "nested": nested,
                "parts": self._pack(parts, _EFFECTS),
            }
            own = self._run.turn.state.get(KEY, {})
            self._run.turn.state[KEY] = own | {_EFFECTS: own.get(_EFFECTS, {}) | {key: effect}}

    def saved_effect(self, step: SavedStep | None) -> list[Json] | None:
        change = (step.changes or {}).get(KEY, []) if step else []
        if not step or len(change) < 2 or (key := step.key) not in change[1].get(_EFFECTS, {}):
            return None
        parts: list[Json] = self._unpack(change[1][_EFFECTS][key]["parts"])
        if step.turn_id != self._run.attempt.id and key not in self._at_start.get(_EFFECTS, {}):
            # A turn that came after the one being retried has already applied the updates.
            return [part | {"update": {}} if "update" in part else part for part in parts]
        return parts

    def _apply(self, update: dict[str, Any], values: dict[str, Any]) -> None:
        for key in update.keys() & self._channels.keys():
            blank = self._channels[key]
            channel = blank.from_checkpoint(values[key]) if key in values else blank.copy()
            channel.update([update[key]])
            with suppress(EmptyChannelError):
                values[key] = channel.get()

    def _pack(self, value: object, key: str) -> Any:
        if _is_json(value):
            with suppress(ValueError):
                if (cleaned := clean(value)) == value:
                    return cleaned
        try:
            kind, data = self._serializer.dumps_typed(value)
        except (TypeError, ValueError) as error:
            message = f'The graph\'s state key "{key}" cannot be stored ({describe(error)}).'
            raise EngineError(message, code="invalid_state") from error
        return {_PACKED: [kind, base64.b64encode(data).decode()]}

    def _unpack(self, value: Any) -> Any:
        if not isinstance(value, dict) or _PACKED not in value:
            return copy_json(value)
        kind, data = value[_PACKED]
        if kind not in ("msgpack", "bytes", "bytearray"):
            raise ValueError("a packed value is of an unknown kind")
        return self._serializer.loads_typed((kind, base64.b64decode(data)))


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and key != _PACKED and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)
