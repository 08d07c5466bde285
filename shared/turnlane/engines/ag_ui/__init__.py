"""The `ag-ui` engine: an agent in another process, in any language."""

from turnlane.config.agents import AgUiAgent
from turnlane.core.errors import EngineError
from turnlane.engines.ag_ui.dialect import AgUiDialect
from turnlane.engines.ag_ui.remote import Remote
from turnlane.engines.ag_ui.remote_turn import RemoteTurn
from turnlane.engines.frameworks.record import Record
from turnlane.engines.imports import Importer
from turnlane.engines.running import Engine, Reply, RunningAttempt


class AgUiEngine(Engine):
    def __init__(self, agent: AgUiAgent, _: Importer) -> None:
        self._agent, self._remote = agent, Remote(agent)

    def own_tool_names(self) -> None:
        return None

    def __call__(self, run: RunningAttempt) -> Reply:
        if run.attempt.recorded_tools is not None and not self._agent.safe_to_replay:
            message = (
                "A replay would really run the remote agent's own tools. To allow that, use --tools live. If it "
                "runs none in a replay, set its safe_to_replay = true."
            )
            raise EngineError(message, code="tool_not_replayable")
        return RemoteTurn(run, self._remote, Record(run, AgUiDialect())).reply(self._agent.max_steps)
