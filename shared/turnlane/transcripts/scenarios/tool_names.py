"""Catches a mistyped tool in `never_calls`, where it would always pass."""

import difflib

from turnlane.config.agents import Agent, AgentWithTools, CapableAgent, RememberingAgent
from turnlane.core.errors import InvalidRequest
from turnlane.transcripts.scenarios.format import Scenario


def check_tool_names(scenario: Scenario, agent: Agent) -> None:
    """Refuse a name in `never_calls` that is nearly that of one of the agent's tools.

    Any other unknown name passes, since an agent may have more tools than its settings show, or may lack one.
    """
    known = {each.tool for step in scenario.turns for each in (*scenario.tools, *step.tools)}
    if isinstance(agent, CapableAgent):
        known |= agent.tool_rules.keys()
        known |= {
            name for name, is_on in (("hand_over", agent.hand_over), ("delegate", agent.delegates)) if is_on
        }
    if isinstance(agent, RememberingAgent) and agent.memory:
        known |= {"remember", "forget"}
    if isinstance(agent, AgentWithTools):
        known |= {target.replace(":", ".").rpartition(".")[2] for target in agent.tools}
        known |= {name for server in agent.mcp for name in server.only or ()}
    by_folded = {name.casefold(): name for name in known}
    for index, step in enumerate(scenario.turns):
        for number, call in enumerate((step.expect and step.expect.never_calls) or ()):
            if call.tool in known:
                continue
            for near in difflib.get_close_matches(call.tool.casefold(), by_folded, n=1, cutoff=0.82):
                raise InvalidRequest(
                    f'never_calls names "{call.tool}", and the tool is called "{by_folded[near]}". '
                    "If both exist, give each a result under tools.",
                    param=f"turns.{index}.expect.never_calls.{number}",
                )
