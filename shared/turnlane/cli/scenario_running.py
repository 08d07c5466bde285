"""Running scenario files on a server, as a replay."""

import re
from collections.abc import Iterable
from itertools import islice

from turnlane.cli import replay_running
from turnlane.cli.replay_client import batches, post, replay_path
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.sdk import Client
from turnlane.transcripts.scenarios.files import FiledScenario
from turnlane.transcripts.scenarios.format import MAX_REPEAT


def start(client: Client, settings: Json, scenarios: Iterable[FiledScenario], repeat: int) -> Json:
    """Send scenarios as a new replay, and start it.

    `scenarios` is read again if the server refuses one, to say where that is.
    """
    with replay_running.drafting(client, settings) as draft:
        sent = 0
        for batch in batches((each.body for each in scenarios), MAX_REPEAT // repeat):
            body = {"offset": sent * repeat, "scenarios": batch, "repeat": repeat}
            try:
                post(client, replay_path(draft["id"], "/conversations"), body)
            except InvalidRequest as error:
                if not (found := re.fullmatch(r"scenarios\.(\d+)\.(.*)", error.param or "")):
                    raise
                filed = next(islice(scenarios, sent + int(found[1]), None))
                raise InvalidRequest(f"{filed.place(found[2])}: {error.message}", code=error.code) from None
            sent += len(batch)
    return post(client, replay_path(draft["id"], "/start"))
