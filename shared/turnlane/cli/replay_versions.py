"""Makes sure that a replay tries the agent as it is in the files here, and not as a server loaded it earlier."""

from turnlane.cli.connection import server_settings
from turnlane.cli.versions import agent_version
from turnlane.config.agents_file import load_config
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.sdk import Client


def local_version(name: str) -> str | None:
    """The agent's version in the files here, or None if no agents file here has it."""
    config = load_config(server_settings().config)
    return agent_version(config, name) if config.folder and name in config.agents else None


def other_version_fault(ended: Json) -> str | None:
    """Say so if another version than the one here ran some of the turns. A worker may have started after
    `check_served`.

    A fallback's version, which has a space in it, does not count.
    """
    local = local_version(ended["agent"])
    if local and {version for version in ended.get("agent_versions", ()) if " " not in version} - {local}:
        return f"Some turns were not run by version {local}, which is the one here. Run them again."
    return None


def check_served(client: Client, name: str | None) -> None:
    for agent in client.request("GET", "/v1/agents")["data"]:
        if agent["id"] == name or (name is None and agent["default"]):
            local = local_version(agent["id"])
            if local and (others := [version for version in agent.get("versions", ()) if version != local]):
                raise InvalidRequest(
                    f'Agent "{agent["id"]}" is version {local} here, but the server runs version {others[0]}. '
                    "Restart or deploy it (`turnlane up --reload` follows edits), or try the server's with --served."
                )
