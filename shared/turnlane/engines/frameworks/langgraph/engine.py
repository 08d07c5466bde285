"""The engine: which graphs it takes, and what it knows of one before it runs."""

from collections.abc import Collection

from langchain_core.exceptions import IncompleteStreamError
from langgraph.graph.state import CompiledStateGraph

from turnlane.config.agents import LangGraphAgent
from turnlane.core.errors import ConfigError
from turnlane.core.validation import suggest
from turnlane.engines.chat import endings
from turnlane.engines.frameworks.base import FrameworkEngine
from turnlane.engines.frameworks.langgraph import internals
from turnlane.engines.frameworks.langgraph.added_tools import with_added_tools
from turnlane.engines.frameworks.langgraph.graph_run import GraphRun
from turnlane.engines.frameworks.langgraph.messages import Dialect
from turnlane.engines.frameworks.langgraph.survey import Graph, Survey
from turnlane.engines.frameworks.record import Record
from turnlane.engines.imports import Importer
from turnlane.engines.running import Reply, RunningAttempt


class LangGraphEngine(FrameworkEngine[Graph]):
    expects = 'a compiled graph with "messages" in its state'
    dialect = Dialect()

    def __init__(self, agent: LangGraphAgent, importer: Importer) -> None:
        internals.check()
        self._latest: tuple[Graph, Survey, set[str]] | None = None
        self._stream_nodes, self._agent = agent.stream_nodes, agent
        super().__init__(agent, importer)
        if self._latest:
            nodes = {name for graph in self._latest[1].graphs for name in graph.nodes}
            if unknown := set(agent.stream_nodes or ()) - nodes:
                name = min(unknown)
                raise ConfigError(
                    f'stream_nodes names "{name}", which is not one of its nodes. {suggest(name, nodes)}'
                )

    def accepts(self, value: object) -> bool:
        return isinstance(value, CompiledStateGraph) and "messages" in value.channels

    def tool_names(self, target: Graph) -> Collection[str] | None:
        survey, added = self._surveyed(target)
        names = survey.tool_names()
        return names and names - added

    def ungated(self, target: Graph) -> list[str]:
        return self._surveyed(target)[0].ungated

    def reply(self, target: Graph, run: RunningAttempt, record: Record) -> Reply:
        survey, _ = self._surveyed(target)

        def speaks(nodes: list[str]) -> bool:
            if self._stream_nodes is None:
                return nodes == [survey.reply_node]
            return any(node in self._stream_nodes for node in nodes)

        # A graph that declares no context gets none, as it does by itself.
        has_context = target.context_schema is not None or self._make_context
        context = self.context(run, target.context_schema) if has_context else None
        try:
            return GraphRun(survey.graphs[0], survey, run, record, context, speaks).reply()
        except IncompleteStreamError:
            raise endings.broke_off() from None

    def _surveyed(self, graph: Graph) -> tuple[Survey, set[str]]:
        """Return the graph's survey, and the names of the tools that the settings have added to it."""
        if not (latest := self._latest) or latest[0] is not graph:
            whole, added = with_added_tools(graph, self._agent)
            latest = self._latest = graph, Survey(whole), added
        return latest[1:]
