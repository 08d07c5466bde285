"""A graph's long-term store. It is part of the scope's memory, or of the session's state if there is no scope."""

import hashlib
import threading
from collections.abc import Iterable, Iterator, MutableMapping
from datetime import UTC, datetime
from typing import Any
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from langchain_core.embeddings import Embeddings
from langgraph.store.base import BaseStore, GetOp, IndexConfig, Item, Op, PutOp, Result, SearchOp
from langgraph.store.memory import InMemoryStore

from turnlane.core.jsonio import Json
from turnlane.engines import event_loop
from turnlane.engines.frameworks.langgraph.values import SAFE_TYPES, pack, unpack
from turnlane.engines.running import RunningAttempt
from turnlane.features.memory.types import STORE_PREFIX

_STATE_KEY = "langgraph_store"
_ALL = 2**31


class Remembering(Embeddings):
    """Caches a model's embeddings. Vectors are not stored, so a worker embeds each text when it first searches it."""

    def __init__(self, model: Embeddings) -> None:
        self._model = model
        self._vectors = LRUCache[str, list[float]](4096)
        self._lock = threading.Lock()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        with self._lock:
            known = {text: self._vectors[text] for text in texts if text in self._vectors}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known |= zip(new, self._model.embed_documents(new), strict=True)
            with self._lock:
                self._vectors.update(known)
        return [known[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self._model.embed_query(text)


# Each agent's own store keeps its vectors for as long as it lives.
_remembering = WeakKeyDictionary[InMemoryStore, Remembering]()


class ScopeStore(BaseStore):
    def __init__(self, run: RunningAttempt, own: InMemoryStore | None) -> None:
        """`own` is the agent's own store. What its code has put there outside any turn, every customer can read."""
        self._run, self._own = run, own or InMemoryStore()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._do(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await event_loop.in_thread(lambda: self.batch(ops))

    def _do(self, op: Op) -> Any:
        if isinstance(op, PutOp):
            return self._put(op)
        if isinstance(op, GetOp):
            return self._get(op.namespace, op.key)
        # LangGraph's own store filters, ranks and lists, on a copy of the items.
        copy = InMemoryStore(index=self._index() if isinstance(op, SearchOp) and op.query else None)
        copy.batch(self._items(op.namespace_prefix if isinstance(op, SearchOp) else ()))
        found: Any = copy.batch([op])[0]
        for each in found if isinstance(op, SearchOp) else ():
            if kept := self._get(each.namespace, each.key):
                each.created_at, each.updated_at = kept.created_at, kept.updated_at
        return found

    def _get(self, namespace: tuple[str, ...], key: str) -> Item | None:
        if (kept := self._kept().get(_key(namespace, key))) is None:
            return self._own.get(namespace, key)
        times = {name: datetime.fromisoformat(kept[name]) for name in ("created_at", "updated_at")}
        return Item(value=unpack(kept["value"], SAFE_TYPES), key=key, namespace=namespace, **times)

    def _put(self, op: PutOp) -> None:
        kept, key, now = self._kept(to_change=True), _key(op.namespace, op.key), datetime.now(UTC).isoformat()
        if op.value is None:
            kept.pop(key, None)
            return
        item = {"namespace": list(op.namespace), "key": op.key, "value": pack(dict(op.value), SAFE_TYPES)}
        created_at = kept.get(key, {}).get("created_at", now)
        kept[key] = item | {"index": op.index, "created_at": created_at, "updated_at": now}

    def _items(self, prefix: tuple[str, ...]) -> Iterator[PutOp]:
        for shared in self._own.search(prefix, limit=_ALL):
            yield PutOp(shared.namespace, shared.key, shared.value)
        kept = self._kept()
        items: list[Json] = [kept[key] for key in list(kept) if key.startswith(STORE_PREFIX)]
        for item in sorted(items, key=lambda item: item["created_at"]):
            if tuple(item["namespace"][: len(prefix)]) == prefix:
                yield PutOp(
                    tuple(item["namespace"]), item["key"], unpack(item["value"], SAFE_TYPES), item["index"]
                )

    def _kept(self, to_change: bool = False) -> MutableMapping[str, Any]:
        turn = self._run.turn
        if turn.scope:
            return turn.memory
        kept: Json = turn.state.setdefault(_STATE_KEY, {}) if to_change else turn.state.get(_STATE_KEY, {})
        return kept

    def _index(self) -> IndexConfig | None:
        if not (self._own.index_config and self._own.embeddings):
            return None
        return self._own.index_config | {
            "embed": _remembering.setdefault(self._own, Remembering(self._own.embeddings))
        }


def _key(namespace: tuple[str, ...], key: str) -> str:
    return STORE_PREFIX + hashlib.blake2b(ascii((tuple(namespace), key)).encode(), digest_size=12).hexdigest()
