"""The checkpointer of one run. It writes to the journal, and costs no commit of its own."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    empty_checkpoint,
)

from turnlane.core.jsonio import Json, clean, copy_json
from turnlane.engines.failures import describe
from turnlane.engines.frameworks.langgraph.internals import ERROR, INTERRUPT, RESUME
from turnlane.engines.frameworks.langgraph.journal import Journal
from turnlane.engines.frameworks.langgraph.pool import Adjust

# Gives a new copy of a stored value.
Stored = Callable[[], Any]


class Saver(BaseCheckpointSaver[int]):
    def __init__(self, journal: Journal, adjust: Adjust | None = None) -> None:
        """Load the journal's checkpoints. `adjust` is applied to each list of messages that they hold."""
        super().__init__()
        self._journal = journal
        # Called whenever a task or a step of the graph has finished, with the checkpoint if there is a new one.
        self.on_progress: Callable[[Checkpoint | None], None] = lambda *_: None
        self.finished_tasks: set[str] = set()
        self._checkpoints: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self._values: dict[tuple[str, str, object], Stored] = {}
        self._writes: defaultdict[tuple[str, str], dict[tuple[str, str, int], tuple[str, Stored]]] = (
            defaultdict(dict)
        )
        self._unstorable: list[object] = []
        # The namespace of the newest checkpoint.
        self.newest = ""
        for entry in journal.entries:
            self._read(entry, adjust)

    @property
    def has_begun(self) -> bool:
        """Whether the graph has taken its input."""
        return any(entry["metadata"].get("source") for entry in self._checkpoints[""].values())

    def entered(self) -> list[str]:
        """The namespaces of the graphs that have run."""
        return [
            ns
            for ns, found in self._checkpoints.items()
            if any(e["metadata"].get("source") for e in found.values())
        ]

    def seed(self, ns: str, packed: Json) -> None:
        """Write a first checkpoint with these values. If given as input, they would go through their reducers again."""
        checkpoint = cast(Json, empty_checkpoint()) | {
            "channel_values": {},
            "channel_versions": dict.fromkeys(packed, 1),
        }
        self._add({"put": [ns, None], "checkpoint": checkpoint, "metadata": {"step": -1}, "values": packed})

    def overwrite(self, values: Json) -> None:
        """Change values in the root graph's newest checkpoint, and leave its tasks as they are."""
        with self._journal.lock:
            entry = self._checkpoints[""][max(self._checkpoints[""])]
            versions = dict.fromkeys(values, 1) | entry["checkpoint"]["channel_versions"]
            checkpoint = entry["checkpoint"] | {"channel_versions": versions}
            self._add(
                entry | {"checkpoint": checkpoint, "values": {k: self.pack(v) for k, v in values.items()}}
            )

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        given = config["configurable"]
        ns = given.get("checkpoint_ns", "")

        def config_of(checkpoint_id: str) -> RunnableConfig:
            named = {"thread_id": given["thread_id"], "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
            return {"configurable": named}

        with self._journal.lock:
            wanted = given.get("checkpoint_id") or max(self._checkpoints[ns], default="")
            if not (entry := self._checkpoints[ns].get(wanted)):
                return None
            checkpoint, parent = copy_json(entry["checkpoint"]), entry["put"][1]
            found = {
                name: self._values.get((ns, name, at)) for name, at in checkpoint["channel_versions"].items()
            }
            checkpoint["channel_values"] = {name: value() for name, value in found.items() if value}
            ordered = sorted(self._writes[ns, wanted].items())
            writes = [(task, channel, value()) for (_, task, _), (channel, value) in ordered]
        metadata = copy_json(entry["metadata"])
        return CheckpointTuple(config_of(wanted), checkpoint, metadata, parent and config_of(parent), writes)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        given, values = config["configurable"], checkpoint["channel_values"]
        with self._journal.lock:
            self._add(
                {
                    "put": [given["checkpoint_ns"], given.get("checkpoint_id")],
                    "checkpoint": clean(cast(Json, checkpoint) | {"channel_values": {}}),
                    "metadata": clean(dict(metadata)),
                    "values": {name: self.pack(values[name]) for name in new_versions if name in values},
                }
            )
        self.on_progress(checkpoint)
        return {"configurable": given | {"checkpoint_id": checkpoint["id"]}}

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        given = config["configurable"]
        if any(channel == ERROR for channel, _ in writes):
            # The task will run again, and its error may quote anything.
            writes = [write for write in writes if write[0] == RESUME]
        with self._journal.lock:
            items = [[channel, self.pack(value)] for channel, value in writes]
            self._add(
                {
                    "writes": [given["checkpoint_ns"], given["checkpoint_id"], task_path, task_id],
                    "items": items,
                }
            )
        if task_id in self.finished_tasks:
            self.on_progress(None)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)

    def pack(self, value: object) -> Any:
        try:
            return self._journal.pool.pack(value)
        except (TypeError, ValueError) as error:
            self._journal.give_up(describe(error))
            self._unstorable.append(value)
            return ["unstorable", len(self._unstorable) - 1]

    def _add(self, entry: Json) -> None:
        self._journal.add(entry)
        self._read(entry, None)

    def _read(self, entry: Json, adjust: Adjust | None) -> None:
        def stored(packed: list[Any]) -> Stored:
            if packed[0] == "unstorable":
                return partial(self._unstorable.__getitem__, packed[1])
            return partial(self._journal.pool.unpack, packed, adjust)

        if "put" in entry:
            ns = self.newest = entry["put"][0]
            self._checkpoints[ns][entry["checkpoint"]["id"]] = entry
            for name, packed in entry["values"].items():
                self._values[ns, name, entry["checkpoint"]["channel_versions"][name]] = stored(packed)
        elif "writes" in entry:
            ns, checkpoint_id, path, task = entry["writes"]
            for index, (channel, packed) in enumerate(entry["items"]):
                self._writes[ns, checkpoint_id][path, task, WRITES_IDX_MAP.get(channel, index)] = (
                    channel,
                    stored(packed),
                )
            if any(channel not in (INTERRUPT, RESUME) for channel, _ in entry["items"]):
                self.finished_tasks.add(task)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        before: RunnableConfig | None = None,
        limit: int | None = None,
        **_: Any,
    ) -> Iterator[CheckpointTuple]:
        given = (config or {}).get("configurable", {})
        end = (before or {}).get("configurable", {}).get("checkpoint_id", "~")
        ids = sorted(
            (each for each in self._checkpoints[given.get("checkpoint_ns", "")] if each < end), reverse=True
        )
        yield from filter(
            None, (self.get_tuple({"configurable": given | {"checkpoint_id": i}}) for i in ids[:limit])
        )

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for each in self.list(config, **options):
            yield each
