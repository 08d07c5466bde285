"""Routes that take a conversation file: one says how it reads, and one replays it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from flask import Response, request
from pydantic import BaseModel, Field, WithJsonSchema

from turnlane.api.audit import audited, not_audited
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes, View
from turnlane.api.requests import Query
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, clean_text
from turnlane.features.replays.drafts import add_conversations, create_replay
from turnlane.features.replays.routes import columns_of, created, let_others_run
from turnlane.features.replays.shapes import ReplaySettings
from turnlane.features.replays.stored import Replay
from turnlane.transcripts.names import ReadOptions, parse_roles
from turnlane.transcripts.reading import ConversationFile

MAX_UNPACKED_BYTES = 200 * 2**20
# Text in quotes is the file's own, and stays as it is.
_FLAG = re.compile(r'"(?:\\.|[^"\\\n])*"|--role (\w+=\w+)|--(\w+-field|skip-bad|encoding)')


class FileForm(Query):
    file: Annotated[Any, WithJsonSchema({"type": "string", "format": "binary"})]
    skip_bad: bool = False
    encoding: str = "utf-8"
    id_field: str | None = None
    messages_field: str | None = None
    role_field: str | None = None
    content_field: str | None = None
    order_field: str | None = None
    ignore_field: str | None = Field(default=None, description="Fields to leave out, with commas between.")
    roles: str = Field(default="", description="Such as shopper=user,clerk=assistant.")


class ReplayUpload(ReplaySettings, FileForm):
    pass


class Omissions(BaseModel):
    skipped: int = Field(description="How many bad records were left out.")
    problems: list[Json] = Field(description="The place and cause of the first thousand.")
    notes: dict[str, int] = Field(description="What else was left out or changed, and how often.")


class UploadedReplay(Replay, Omissions):
    pass


class FilePreview(Omissions):
    conversations: int
    turns: int
    first: Json = Field(description="The first conversation with a turn, as `turnlane convert` prints it.")


class _FormRoutes(Routes):
    def form(self, model: type[BaseModel]) -> Callable[[View], View]:
        return self._takes(model, "files", "form", _read_form)


def _read_form() -> Json:
    if "file" not in request.files:
        raise InvalidRequest('Send multipart/form-data, with the file in the part "file".', param="file")
    # A browser sends a field that was left blank as an empty one.
    given = {clean_text(name): clean_text(value) for name, value in request.form.items() if value}
    return given | {"file": request.files["file"]}


routes = _FormRoutes("replay_upload", __name__, url_prefix="/v1", tag="Replays")


@routes.post("/replays/preview")
@routes.form(FileForm)
@routes.returns(FilePreview)
@not_audited("It stores nothing.")
def preview_replay_file(form: FileForm) -> Response:
    """Say how a conversation file would be read, or why it would be refused. Nothing is stored or run."""
    with _checked(form) as file:
        size = {"conversations": file.conversations, "turns": file.turns}
        first = next(conversation for conversation in file if conversation.turn_count)
        return json_response(size | {"first": first.to_dict()} | _omissions(file))


@routes.post("/replays/upload")
@routes.form(ReplayUpload)
@routes.returns(UploadedReplay, 201)
@audited("replay.created")
def upload_replay(form: ReplayUpload) -> Response:
    """Replay a conversation file, in any format that `turnlane replay` reads."""
    backend = state().backend
    with _checked(form) as file:
        replay = create_replay(
            backend,
            caller().owner,
            columns_of(form) | {"name": form.name or file.name},
            lambda draft: add_conversations(backend, draft, file),
            start=form.start,
        )
    return created(replay | _omissions(file))


@contextmanager
def _checked(form: FileForm) -> Iterator[ConversationFile]:
    names = form.model_dump(include=ReadOptions.__dataclass_fields__.keys() - {"roles"})
    options = ReadOptions(roles=parse_roles(filter(str.strip, form.roles.split(","))), **names)
    name = clean_text(form.file.filename or "The file")[:256]
    with _naming_fields():
        file = ConversationFile(form.file.stream, options, name, let_others_run, MAX_UNPACKED_BYTES)
    with file:
        with _naming_fields():
            file.check(skip_bad=form.skip_bad, needs_turns=True)
        yield file


@contextmanager
def _naming_fields() -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(_with_fields(error.message), code=error.code, param=error.param) from None


def _omissions(file: ConversationFile) -> Json:
    return {
        "skipped": file.bad_records,
        "problems": [{"place": place, "cause": _with_fields(cause)} for place, cause in file.problems],
        "notes": {_with_fields(note): count for note, count in file.ranked_notes()},
    }


def _with_fields(text: str) -> str:
    """Reword the file reader's advice, which names the command's flags, to name the form's fields."""

    def field(flag: re.Match[str]) -> str:
        if flag[1]:
            return f"`roles`: {flag[1]}"
        return f"`{flag[2].replace('-', '_')}`" if flag[2] else flag[0]

    return _FLAG.sub(field, text)
