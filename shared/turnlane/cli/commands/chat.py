"""`turnlane chat`: talk to an agent in the terminal."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import click

from turnlane.cli.connection import connect
from turnlane.client import Client, Turn
from turnlane.config.agents_file import DEFAULT_PATH
from turnlane.config.settings import load_settings
from turnlane.core.ids import check_session_id, new_id
from turnlane.features.turns.types import TurnFailed

# A reply could otherwise move the cursor, retitle the window or write to the clipboard.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@click.command()
@click.option("--session", metavar="ID", help="The session to go on with. Default: a new one.")
@click.option("--agent", metavar="NAME", help="Default: the session's agent, or the default agent.")
@click.option("--handoff", is_flag=True, help="Move a session that has another agent to --agent.")
@click.option("--store", metavar="URL", help="Run in this process, with no server, as in sqlite:///chat.db.")
def chat(session: str | None, agent: str | None, handoff: bool, store: str | None) -> None:
    """Talk to an agent, until an empty line.

    Uses TURNLANE_URL or the running `turnlane up`. With neither, starts a server while it runs.
    """
    if handoff and (store or not agent):
        raise click.UsageError("--handoff needs --agent, and has no meaning with --store.")
    session_id = new_id("chat") if session is None else check_session_id(session)
    if store:
        from turnlane.sdk import AgentHarness

        config = load_settings().config or (DEFAULT_PATH if DEFAULT_PATH.exists() else None)
        harness = AgentHarness(agent=agent, config=config, store=store)
        _converse(session_id, lambda text: _show(harness.chat(session_id, text) + "\n"))
    else:
        with connect(start=True) as (url, api_key), Client(url, api_key, retry_seconds=15) as client:
            _converse(session_id, partial(_ask_server, client, session_id, agent, handoff))


def _converse(session_id: str, answer: Callable[[str], None]) -> None:
    click.echo(f"Session {session_id}. An empty line ends the chat; --session resumes it.", err=True)
    failed = False
    for line in _lines():
        try:
            answer(line)
        except TurnFailed as error:
            click.echo(f"No reply: {_CONTROL_CHARACTERS.sub('', error.message)}", err=True)
            failed = True
    if failed:
        sys.exit(1)


def _lines() -> Iterator[str]:
    if sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  Importing it gives input() editing and history.
        with suppress(EOFError):
            while line := input("> ").strip():
                yield line
        return
    for line in io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace"):
        if not line.strip():
            return
        yield line.strip()


def _ask_server(client: Client, session_id: str, agent: str | None, handoff: bool, text: str) -> None:
    turn = client.submit(session_id, text, agent=agent, handoff=handoff)
    try:
        # A pipe cannot take back the text of a failed attempt, so it gets only the stored reply.
        if sys.stdout.isatty():
            turn = _type_out(client, turn)
            turn.reply()
        else:
            turn = client.wait(turn)
            _show(turn.reply() + "\n")
    except KeyboardInterrupt:
        client.turns.cancel(turn)
        raise
    if turn.skipped:
        click.echo(f"Stored, with no reply: the session is {turn.skipped}.", err=True)


def _type_out(client: Client, turn: Turn) -> Turn:
    typed = False
    for event in client.stream(turn):
        if event.type == "delta":
            _show(event.text)
            typed = True
        elif event.type == "reset" and typed:
            click.secho(" [starting over]", dim=True)
            typed = False
        turn = event.turn or turn
    if typed:
        click.echo()
    return turn


def _show(text: str) -> None:
    click.echo(_CONTROL_CHARACTERS.sub("", text), nl=False)
