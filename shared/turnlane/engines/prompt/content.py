"""One stored message in its plainest form."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cache

import orjson

from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import Message, text_of
from turnlane.engines.prompt import concessions as given_up
from turnlane.engines.prompt.concessions import Concessions, digest, keys_of, shortened, text_limits
from turnlane.engines.prompt.fields import DEMANDED, ENGINE_FIELDS, authorship_key, extra_fields, has_author
from turnlane.engines.tool_names import name_for_model

NO_OUTPUT = "[The tool gave no output.]"
NO_ATTACHMENT = "[An attachment is left out, because the model server refused it.]"
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")

# Gives whether this server wrote a message, by its `authorship_key`. Most prompts never need to ask.
Authors = Callable[[], Mapping[Hashable, bool]]


def is_attachment(part: Json) -> bool:
    return not isinstance(part.get("text"), str) and part["type"] not in ("text", "refusal")


def attachments_of(message: Message) -> list[Json]:
    content = message.get("content")
    return list(filter(is_attachment, content)) if isinstance(content, list) else []


class Simplifier:
    """Puts a prompt's messages into their plainest form.

    Takes a prompt's messages in order. Each result must follow its call.
    """

    def __init__(
        self,
        engine: str,
        authors: Authors,
        concessions: Concessions,
        used_ids: Collection[str] = (),
    ) -> None:
        # The codes of `prompt_changes`.
        self.changes: set[str] = set()
        self._engine_field = ENGINE_FIELDS.get(engine)
        self._authors = cache(authors)
        self._gives_up_nothing = not concessions
        self._forms = keys_of(concessions, "form")
        self._refused = keys_of(concessions, "attachment")
        self._earlier_limits = text_limits(concessions, "text")
        self._result_limits = text_limits(concessions, "result")
        self._call_ids = set(used_ids)
        # The stored id of each open call, its name, and its id in the prompt unless it became text.
        self._open: list[tuple[str, str, str | None]] = []

    def simplify(self, message: Message, *, earlier: bool, is_input: bool) -> Message | None:
        """Return the message as it is to be sent, or None if it is blank.

        `earlier` is true for a message from before this turn. Nothing is ever cut from the input.
        """
        if self._gives_up_nothing and self._take_if_plain(message):
            return message
        role, content = message["role"], message.get("content")
        bare = given_up.NO_FIELDS in self._forms or (earlier and given_up.NO_EARLIER_FIELDS in self._forms)
        limits = (
            self._earlier_limits
            if earlier
            else self._result_limits
            if role == "tool" and not is_input
            else {}
        )
        if isinstance(content, list) or limits:
            content = self._content(message, limits, earlier, bare)
        if role == "assistant" and not content and isinstance(message.get("refusal"), str):
            content = message["refusal"]
        if isinstance(content, str) and (not content or content.isspace()):
            content = None
        if role == "tool":
            return self._result(message["tool_call_id"], content or NO_OUTPUT)
        if content and len(message) == 2 and content is message.get("content"):
            return message
        plain: Message = {"role": role, "content": content}
        if not bare and isinstance(name := message.get("name"), str) and _NAME.fullmatch(name):
            plain["name"] = name
        if has_author(message):
            self._add_own(plain, message, earlier, bare)
        return plain if plain["content"] or "tool_calls" in plain else None

    def _take_if_plain(self, message: Message) -> bool:
        """Return True, and note its calls or its result, if the message can be sent just as it is stored.

        This is only a short cut for `simplify`, and must agree with the rest of it. Nearly all messages take it,
        which matters because every request goes through the whole history.
        """
        content = message.get("content")
        has_text = type(content) is str and content != "" and not content.isspace()
        if message["role"] == "tool":
            call_id = message["tool_call_id"]
            if is_plain := has_text and len(message) == 3 and self._open[0][::2] == (call_id, call_id):
                del self._open[0]
            return is_plain
        if len(message) != 3 or message["role"] != "assistant":
            return has_text and len(message) == 2
        calls = message.get("tool_calls")
        if (
            not calls
            or not (has_text or message.get("content", "") is None)
            or not all(map(_is_plain, calls))
        ):
            return False
        ids = {call["id"] for call in calls}
        if len(ids) < len(calls) or not self._call_ids.isdisjoint(ids):
            return False
        self._call_ids |= ids
        self._open = [(call["id"], call["function"]["name"], call["id"]) for call in calls]
        return True

    def _content(
        self, message: Message, limits: dict[str, int], earlier: bool, bare: bool
    ) -> str | list[Json]:
        content, whole = message.get("content"), text_of(message)
        given = content if isinstance(content, list) else [{"type": "text", "text": whole}]
        if (text := shortened(whole, limits)) is not whole:
            what = "tool_result" if message["role"] == "tool" else "message"
            self.changes.add(f"{what}_cut" if limits[digest(whole)] else f"{what}_removed")
            given = [{"type": "text", "text": text}, *attachments_of(message)]
        parts = []
        for part in given:
            if not is_attachment(part):
                if isinstance(said := part.get("text") or part.get("refusal"), str) and said.strip():
                    cached = {} if bare else {key: part[key] for key in part if key == "cache_control"}
                    parts.append({"type": "text", "text": said, **cached})
            elif earlier and self._refused and digest(part) in self._refused:
                self.changes.add("attachment_removed")
                parts.append({"type": "text", "text": NO_ATTACHMENT})
            elif message["role"] in ("user", "tool"):
                parts.append(part)
        if message["role"] in ("user", "tool") and any(part.keys() != {"type", "text"} for part in parts):
            return parts
        # Servers of text-only models often refuse a list.
        return text_of({"content": parts})

    def _add_own(self, plain: Message, message: Message, earlier: bool, bare: bool) -> None:
        """Add the message's calls to `plain`, and those of its provider's fields that this server should get back."""
        calls, own = message.get("tool_calls") or (), self._authors().get(authorship_key(message))
        as_text = (earlier and given_up.CALLS_AS_TEXT in self._forms) or (
            not own and given_up.FOREIGN_CALLS_AS_TEXT in self._forms
        )
        if calls and as_text:
            self.changes.add("calls_as_text")
            self._open = [(call["id"], call["function"]["name"], None) for call in calls]
            notes = ["[Called {name} with {arguments}]".format_map(call["function"]) for call in calls]
            plain["content"] = "\n".join(filter(None, [plain["content"], *notes]))
            return
        adopted = own is None and bool(calls) and given_up.UNCLAIMED_FIELDS in self._forms

        def fields(holder: Json) -> Json:
            extra = extra_fields(holder)
            if self._engine_field:
                # A framework checks for itself which provider wrote what it keeps.
                kept = {name: extra[name] for name in extra if name == self._engine_field}
            else:
                kept = {name: extra[name] for name in extra if own or (adopted and name in DEMANDED)}
            if kept and bare:
                self.changes.add("fields_removed")
            return {} if bare else kept

        plain |= fields(message)
        if calls:
            self._open = []
            plain["tool_calls"] = [self._call(call, bool(own or adopted)) | fields(call) for call in calls]

    def _call(self, call: Json, own: bool) -> Json:
        """Return the call with a unique id, and an id and name that any server accepts.

        A server's own ids and names stay as it wrote them, since it may read something from them.
        """
        call_id, name, arguments = call["id"], call["function"]["name"], call["function"]["arguments"]
        while not call_id or call_id in self._call_ids or not (own or _CALL_ID.fullmatch(call_id)):
            # Mistral takes only nine letters or digits.
            call_id = digest(f"{call_id} {len(self._call_ids)}")[:9]
        self._call_ids.add(call_id)
        self._open.append((call["id"], name, call_id))
        if not (own or _NAME.fullmatch(name)):
            name = name_for_model(name)
        return {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": _object(arguments)},
        }

    def _result(self, stored_id: str, content: str | list[Json]) -> Message:
        _, name, call_id = self._open.pop([each[0] for each in self._open].index(stored_id))
        if call_id:
            return {"role": "tool", "tool_call_id": call_id, "content": content}
        label = f"[Result of {name}]"
        labelled = (
            f"{label}\n{content}" if isinstance(content, str) else [{"type": "text", "text": label}, *content]
        )
        return {"role": "user", "content": labelled}


def _is_plain(call: Json) -> bool:
    function = call["function"]
    return bool(
        (len(call), len(function), call.get("type")) == (3, 2, "function")
        and _CALL_ID.fullmatch(call["id"])
        and _NAME.fullmatch(function["name"])
        and _object(function["arguments"]) is function["arguments"]
    )


def _object(arguments: str) -> str:
    """Return `arguments` if they are a JSON object, or else an object that holds them."""
    try:
        if isinstance(orjson.loads(arguments), dict):
            return arguments
    except ValueError:
        pass
    return dumps({"arguments": arguments}) if arguments.strip() else "{}"
