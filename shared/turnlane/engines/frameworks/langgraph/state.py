"""A graph's own state keys, kept in the session's state."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langgraph.channels import EphemeralValue, UntrackedValue
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import EmptyChannelError

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.step import SavedStep
from turnlane.engines.failures import describe
from turnlane.engines.frameworks.langgraph.survey import Graph
from turnlane.engines.frameworks.langgraph.values import pack, unpack
from turnlane.engines.running import RunningAttempt

KEY = "langgraph"
# What tools did besides answering, by their steps' keys, until a turn completes and the state includes it.
_EFFECTS = "__effects__"
_OF_ONE_TURN = ("messages", "structured_response")


class GraphState:
    def __init__(self, graph: Graph, run: RunningAttempt, serializer: JsonPlusSerializer) -> None:
        self._run = run
        self._channels = {
            key: channel
            for key, channel in graph.builder.channels.items()
            if key not in _OF_ONE_TURN and not isinstance(channel, EphemeralValue | UntrackedValue)
        }
        self._serializer = serializer
        self._lock = threading.Lock()
        self._at_start = run.turn.state.get(KEY, {})

    @property
    def stored(self) -> Json:
        return {
            key: value for key, value in self._run.turn.state.get(KEY, {}).items() if key in self._channels
        }

    def load(self, *, with_own: bool = False) -> dict[str, Any]:
        """Unpack the graph's state, and apply the updates by tools of turns that never completed.

        This turn's updates are applied only `with_own`. Otherwise they come when the graph meets their calls.

        Otherwise this turn's come when the graph meets their calls.
        """
        try:
            values = {key: self._unpack(value) for key, value in self.stored.items()}
            for effect in self._run.turn.state.get(KEY, {}).get(_EFFECTS, {}).values():
                if (with_own or effect["turn"] != self._run.attempt.root_id) and not effect["nested"]:
                    for part in self._unpack(effect["parts"]):
                        self._apply(part.get("update", {}), values)
        except Exception as error:
            message = f'The session\'s state["{KEY}"] cannot be read ({describe(error)}).'
            raise EngineError(message, code="invalid_state") from error
        return values

    def store(self, values: dict[str, Any], lacks: Callable[[str], bool] | None = None) -> None:
        """Put the graph's values in the session's state.

        `lacks` says of a place in the graph whether `values` are without the updates that tools made there. Those
        updates are kept beside them.
        """
        packed = {key: self.pack(value, key) for key, value in values.items() if key in self._channels}
        # A key of the graph's former version, or of another agent's graph, is not this graph's to drop.
        others = {key: value for key, value in self._at_start.items() if key != _EFFECTS}
        effects = self._run.turn.state.get(KEY, {}).get(_EFFECTS, {}) if lacks else {}
        if owed := {key: each for key, each in effects.items() if lacks and lacks(each.get("place", ""))}:
            others[_EFFECTS] = owed
        if kept := others | packed:
            self._run.turn.state[KEY] = kept
        else:
            self._run.turn.state.pop(KEY, None)

    def save_effect(self, key: str, parts: list[Json], nested: bool, place: str) -> None:
        """Keep what a tool returned besides its text in the state, from within its step `key`.

        The tool has done its work, so a value that cannot be stored must not fail it.
        """
        with self._lock, suppress(EngineError):
            effect = {
                "turn": self._run.attempt.root_id,
                "nested": nested,
                "place": place,
                "parts": self.pack(parts, _EFFECTS),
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

    def private_part(self, seen: object) -> Json:
        """The keys of a subgraph's state that the root graph does not have, as far as they can be stored."""
        values = seen if isinstance(seen, dict) else getattr(seen, "__dict__", {})
        private = {}
        for key in values.keys() - self._channels.keys() - set(_OF_ONE_TURN):
            with suppress(EngineError):
                private[key] = self.pack(values[key], key)
        return private

    def with_private_part(self, private: Json) -> dict[str, Any]:
        return {key: self._unpack(value) for key, value in private.items()} | self.load(with_own=True)

    def pack(self, value: object, key: str) -> Any:
        try:
            return pack(value, self._serializer)
        except (TypeError, ValueError) as error:
            message = f'The graph\'s state key "{key}" cannot be stored ({describe(error)}).'
            raise EngineError(message, code="invalid_state") from error

    def _unpack(self, value: Any) -> Any:
        return unpack(value, self._serializer)
