"""The job that turns a voice note into text, for an agent that has `transcribe`."""

import logging
import mimetypes
import os
from functools import cached_property

import httpx2

from turnlane.config.agents import Config, Transcribe
from turnlane.core.errors import ConfigError, TurnlaneError
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.features.files.preparing import filling, try_later
from turnlane.features.files.stored import Content, read_file
from turnlane.queue.backend import Backend
from turnlane.queue.jobs import Job

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60
# Servers go by the file's extension, and Python's own for these are ones that they refuse.
_EXTENSIONS = {
    "audio/ogg": ".ogg",
    "audio/mp3": ".mp3",
    "audio/wav": ".wav",
    "audio/webm": ".webm",
    "audio/mp4": ".m4a",
}


def check_transcribers(config: Config) -> None:
    for name, agent in config.agents.items():
        if agent.transcribe and (variable := agent.transcribe.api_key_env) and not os.environ.get(variable):
            raise ConfigError(
                f'agent "{name}": transcribe.api_key_env names {variable}, which is not set. Set it.'
            )


class Transcriber:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def transcribe(self, job: Job) -> None:
        """Add a transcript after the voice note. If that fails, the agent is told only that a voice note has come."""
        part, agent = job.details["about"], self._backend.config.agents.get(job.details["agent"])
        parts: list[Json] = [part]
        if agent is None and try_later(self._backend, job):
            # Another worker may have the agent.
            return
        if agent and agent.transcribe:
            try:
                audio = read_file(
                    self._backend, Owner(job.tenant, job.details["scope"]), part["file"]["file_id"]
                )
                if text := self._request(agent.transcribe, audio):
                    parts = [
                        part | {"file": part["file"] | {"transcribed": True}},
                        {"type": "text", "text": text},
                    ]
            except (httpx2.HTTPError, TurnlaneError, LookupError, TypeError, ValueError) as error:
                status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else None
                if (status is None or status == 429 or status >= 500) and try_later(self._backend, job):
                    return
                fields = {"agent": job.details["agent"], "error": type(error).__name__, "status_code": status}
                log.warning("A voice note was not transcribed", extra=fields)
        with filling(self._backend, job, is_final=True) as fill:
            if fill:
                fill.parts = parts

    @cached_property
    def _client(self) -> httpx2.Client:
        return httpx2.Client(timeout=_TIMEOUT_SECONDS)

    def _request(self, settings: Transcribe, audio: Content) -> str:
        media_type = audio.file.media_type
        name = "audio" + (_EXTENSIONS.get(media_type) or mimetypes.guess_extension(media_type) or "")
        response = self._client.post(
            f"{settings.base_url.rstrip('/')}/audio/transcriptions",
            headers={"Authorization": f"Bearer {os.environ[settings.api_key_env]}"}
            if settings.api_key_env
            else {},
            data={"model": settings.model} | ({"language": settings.language} if settings.language else {}),
            files={"file": (name, audio.data, media_type)},
        )
        return str(response.raise_for_status().json()["text"] or "").strip()
