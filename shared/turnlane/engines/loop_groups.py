"""Which agents share an event loop.

A blocking call stalls its whole loop, so each agent gets one of its own. But an async client works only on the loop
that first used it, so agents that may share one stay together.
"""

import ast
from contextlib import suppress
from pathlib import Path

from turnlane.config.agent_code import files_of
from turnlane.config.agents import Config, FrameworkAgent


def loop_names(config: Config) -> dict[str, str]:
    """Return the name of each agent's event loop. A group's loop has the name of its first agent."""
    groups: list[tuple[list[str], set[object]]] = []
    for name, agent in config.agents.items():
        if agent.event_loop:
            continue
        files = files_of(agent.model_dump(mode="json"), config.folder or Path.cwd()).values()
        shared: set[object] = {path for path in files if path.suffix == ".py" and _keeps_objects(path)}
        # Frameworks keep HTTP clients for the whole process.
        if isinstance(agent, FrameworkAgent):
            shared.add(agent.engine)
        joined = [group for group in groups if group[1] & shared]
        groups = [group for group in groups if not group[1] & shared]
        members = [member for names, _ in joined for member in names]
        groups.append(([*members, name], shared.union(*(things for _, things in joined))))
    named = {name: agent.event_loop for name, agent in config.agents.items() if agent.event_loop}
    return {member: names[0] for names, _ in groups for member in names} | named


def _keeps_objects(path: Path) -> bool:
    """Whether a module may hold an object such as a client.

    It does not if it only imports, defines plain functions, and names texts and numbers.
    """
    with suppress(SyntaxError, ValueError):
        module = ast.parse(path.read_bytes())
        return not all(map(_is_plain, module.body)) or any(
            isinstance(each, ast.Global) for each in ast.walk(module)
        )
    return True


def _is_plain(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return not statement.decorator_list
        case ast.Assign(value=ast.Constant(value=value)) | ast.Expr(value=ast.Constant(value=value)):
            return value is not None
    return isinstance(statement, ast.Import | ast.ImportFrom)
