"""The flags and messages of every command that reads a conversation file."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import IO, Any

import click

from turnlane.core.errors import InvalidRequest
from turnlane.transcripts.names import ReadOptions, parse_roles
from turnlane.transcripts.reading import ConversationFile

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
_NOTES_SHOWN = 20
_FIELDS = {
    "id_field": 'The column or key that holds the id of a conversation, or "none" if a log is only one.',
    "messages_field": "The key that holds a conversation's messages. Like the others, it may be a path: a.b.",
    "role_field": "The column or key that says who wrote a message.",
    "content_field": "The column or key that holds a message's text.",
    "order_field": 'The column or key that orders messages, or "none" for file order.',
}


@dataclass(frozen=True)
class FileReader:
    options: ReadOptions
    skip_bad: bool

    def read(self, path: str, *, needs_turns: bool = False) -> ConversationFile:
        """The checked file, open until the command ends. Says on stderr what was left out."""
        try:
            with click.open_file(path, "rb") as stream:
                file = self._read_stream(stream, "Standard input" if path == "-" else path)
        except OSError as error:
            raise InvalidRequest(f"{path} cannot be read: {error.strerror}.") from None
        click.get_current_context().with_resource(file)
        file.check(skip_bad=self.skip_bad, needs_turns=needs_turns)
        for problem in file.problems:
            click.echo(f"Skipped {problem}.", err=True)
        if more := file.bad_records - len(file.problems):
            click.echo(f"Skipped {counted(more, 'more bad record')}.", err=True)
        for note, count in file.ranked_notes()[:_NOTES_SHOWN]:
            click.echo(f"Note: {note} ({count:,}).", err=True)
        if len(file.notes) > _NOTES_SHOWN:
            click.echo(f"Note: {counted(len(file.notes) - _NOTES_SHOWN, 'more field')} left out.", err=True)
        return file

    def _read_stream(self, stream: IO[bytes], name: str) -> ConversationFile:
        if stream.seekable():
            return ConversationFile(stream, self.options, name)
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            return ConversationFile(copy, self.options, name)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading flags to a command, which gets them as one argument, `reader`."""

    @wraps(command)
    def with_reader(
        *, encoding: str, roles: tuple[str, ...], ignored: tuple[str, ...], skip_bad: bool, **flags: Any
    ) -> None:
        fields = {name: flags.pop(name) for name in _FIELDS}
        options = ReadOptions(
            encoding=encoding, roles=parse_roles(roles), ignore_field=",".join(ignored), **fields
        )
        command(reader=FileReader(options, skip_bad), **flags)

    flags = [
        click.option("--skip-bad", is_flag=True, help="Go on without the records that cannot be read."),
        click.option("--encoding", default="utf-8", show_default=True, help="The file's text encoding."),
        *(click.option(f"--{n.replace('_', '-')}", metavar="PATH", help=text) for n, text in _FIELDS.items()),
        click.option(
            "--ignore-field",
            "ignored",
            multiple=True,
            metavar="NAME",
            help="A field or a type of part to leave out. Can be repeated.",
        ),
        click.option(
            "--role",
            "roles",
            multiple=True,
            metavar="NAME=ROLE",
            help="What a role in the file means, as in shopper=user or note=skip. Can be repeated.",
        ),
    ]
    decorated: Callable[..., None] = with_reader
    for flag in reversed(flags):
        decorated = flag(decorated)
    return decorated


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
