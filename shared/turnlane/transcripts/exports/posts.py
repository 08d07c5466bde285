"""Gathers the posts of a chat service's channels into conversations. A channel may span many files."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from turnlane.core.jsonio import Json, dumps
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord, UnreadableFile, quoted

# Stands in --role for everyone in a conversation but the person who began it.
_OTHERS = "others"


class Post(NamedTuple):
    channel: str
    id: str
    time: float
    author: str
    # Any of them may be given to --role. The first is shown.
    names: list[str]
    is_bot: bool
    # The id of its thread's first post, and of the post that it answers. Either may be empty.
    thread: str
    answers: str
    text: str
    files: list[Any]


class Gathered(NamedTuple):
    """A conversation with the usual names, or why there is none, and where it starts."""

    source: int
    line: int
    record: Json | BadRecord


class _Placed(NamedTuple):
    row: int
    post: Post
    # As --role gives it, if it does.
    role: str | None

    @property
    def is_user(self) -> bool:
        return self.role == "user" or not (self.role or self.post.is_bot)


class Posts:
    def __init__(
        self, db: sqlite3.Connection, options: ReadOptions, notes: Counter[str], pause: Callable[[], None]
    ) -> None:
        self._db, self._options, self._notes, self._pause = db, options, notes, pause
        db.execute(
            "CREATE TABLE posts (channel, id, time, head, source, line, body, PRIMARY KEY (channel, id))"
        )

    def add(self, source: int, line: int, post: Post) -> None:
        if self._options.id_field not in (None, "channel", "none"):
            raise UnreadableFile("its conversations are its threads. The only --id-field for it is channel.")
        head, body = dumps(post._replace(text="", files=[])), dumps([post.text, post.files])
        # Exports of periods that overlap have some posts twice.
        self._db.execute(
            "INSERT OR REPLACE INTO posts VALUES (?, ?, ?, ?, ?, ?, ?)", (*post[:3], head, source, line, body)
        )

    def conversations(self) -> Iterator[Gathered]:
        channels = self._db.execute(
            "SELECT channel FROM posts GROUP BY channel ORDER BY min(rowid)"
        ).fetchall()
        for (channel,) in channels:
            heads = self._db.execute(
                "SELECT rowid, head FROM posts WHERE channel = ? ORDER BY time, rowid", (channel,)
            )
            placed = [self._placed(row, Post(*json.loads(head))) for row, head in heads]
            if skipped := sum(each.role == "skip" for each in placed):
                self._notes["messages of a role to skip were left out"] += skipped
            for key, posts in self._groups([each for each in placed if each.role != "skip"]).items():
                source, line = self._db.execute(
                    "SELECT source, line FROM posts WHERE rowid = ?", (posts[0].row,)
                ).fetchone()
                try:
                    yield Gathered(source, line, self._record(channel, key, posts))
                except BadRecord as error:
                    yield Gathered(source, line, error)

    def _placed(self, row: int, post: Post) -> _Placed:
        self._pause()
        given = (self._options.roles.get(fold(name)) for name in (post.author, *post.names))
        return _Placed(row, post, next(filter(None, given), None))

    def _groups(self, posts: list[_Placed]) -> dict[str, list[_Placed]]:
        """Divide a channel's posts into conversations: one for each thread, and one for the rest.

        The rest are divided by person if it is clear whom each reply is for.
        """
        groups = defaultdict(list)
        for each in posts:
            groups["" if self._options.id_field else each.post.thread].append(each)
        loose = groups.get("", [])
        people = {each.post.author for each in loose if each.is_user}
        has_replies = len(groups) > 1 or not all(each.is_user for each in loose)
        if len(people) < 2 or self._options.id_field or not has_replies:
            return groups
        owners: dict[str, str] = {}
        for each in loose:
            if not (owner := owners.get(each.post.answers) or (each.is_user and each.post.author)):
                return groups
            owners[each.post.id] = owner
        for each in groups.pop(""):
            groups[owners[each.post.id]].append(each)
        return groups

    def _record(self, channel: str, key: str, posts: list[_Placed]) -> Json:
        people = {each.post.author: each for each in posts if each.is_user}
        bots = {each.post.author: each for each in posts if each.post.is_bot and not each.role}
        first, *others = people.values() or [posts[0]]
        others_role = self._options.roles.get(_OTHERS)
        unnamed = [each for each in others if not each.role]
        if len(bots) > 1:
            raise BadRecord(
                f"several bots write in it ({_names(bots)}). Give each a role, as in --role NAME=assistant or NAME=skip"
            )
        if others and not self._options.id_field:
            is_pair = len(people) == 2 and all(each.is_user for each in posts)
            if not (key or (is_pair and unnamed)):
                raise BadRecord(
                    f"several people write in {quoted(channel or 'the channel')} ({_names(people)}), and it is not "
                    "clear whom each reply is for. Name those who answer, as in --role NAME=assistant, or read the "
                    "channel as one conversation with --id-field channel"
                )
            if unnamed and not others_role:
                raise BadRecord(
                    f"several people write in it ({_names(people)}), and any may be staff. Name those who answer, as "
                    f"in --role NAME=assistant, or give all but the first a role, as in --role {_OTHERS}=assistant"
                )
        messages = []
        for row, post, role in posts:
            text, files = json.loads(
                self._db.execute("SELECT body FROM posts WHERE rowid = ?", (row,)).fetchone()[0]
            )
            usual = (
                "assistant" if post.is_bot else (post.author != first.post.author and others_role) or "user"
            )
            messages.append({"role": role or usual, "content": text, "attachments": files})
        return {"id": "/".join(filter(None, (channel, key))), "messages": messages}


def _names(by_author: dict[str, _Placed]) -> str:
    return ", ".join(quoted((each.post.names or [author])[0]) for author, each in list(by_author.items())[:8])


def is_said(kind: str, is_notice: bool, options: ReadOptions, notes: Counter[str]) -> bool:
    """Whether somebody wrote a post that is not of an ordinary type.

    It may be the service's own notice, as when someone has joined.
    """
    role = options.roles.get(fold(kind))
    if not (role or is_notice):
        name = fold(kind)[:60]
        raise BadRecord(
            f"it has text of the unknown type {quoted(kind)}. Give --role {name}=user if its author said that, "
            f"or else --role {name}=skip"
        )
    if role in (None, "skip"):
        notes[f"notices of the type {quoted(kind)} were left out"] += 1
    return role not in (None, "skip")


def texts_in(value: Any, *keys: str) -> list[str]:
    """The texts under these keys, at any depth: a card or an embed is all that some bots say."""
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item, *keys)]
    items = value.items() if isinstance(value, dict) else ()
    return [
        text
        for key, item in items
        for text in ([item] if isinstance(item, str) and key in keys and item else texts_in(item, *keys))
    ]


def objects_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
