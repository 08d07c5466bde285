"""The usual names of columns, keys and roles, and the options that name others."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from turnlane.core.errors import InvalidRequest
from turnlane.core.messages import ROLES

# Each list is in order of preference, and folded.
_USUAL = {
    "id": "conversationid sessionid threadid chatid dialogueid dialogid convid convoid ticketid conversation "
    "session thread 会话id 对话id customid recordid id uuid questionid taskid",
    "messages": "messages conversations conversation chatmessages traj trajectory turns dialogue dialog chat "
    "history transcript messagestree messagehistory chathistory contents input",
    "role": "role iscreatedbyuser from sender speaker senderrole sendertype authorrole authortype author "
    "participant direction 角色 发送者 sendername isuser isbot type kind",
    "content": "content text value message body utterance messagetext messagecontent messagebody msg parts "
    "contents mes 内容 消息",
    "order": "seq sequence position messageindex timestamp timestampms createdat createtime sentat datetime "
    "time date created sentdate datesent createddate turnindex turnnumber turn 时间",
}
_USUAL_NAMES = {kind: names.split() for kind, names in _USUAL.items()}
_ROLE_NAMES = {
    "user": "user human customer client visitor caller guest enduser prompter inbound incoming 用户 客户 "
    "usr request",
    "assistant": "assistant gpt chatgpt ai bot chatbot model agent support operator claude bard bing "
    "outbound outgoing response aimessagechunk 助手 客服 机器人",
    "system": "system 系统",
    "developer": "developer",
    "tool": "tool function observation toolresult toolresponse functionresponse ipython",
    # An assistant message whose text is the call, as JSON.
    "call": "functioncall toolcall",
}
_USUAL_ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in names.split()}
_ROLES_TO_GIVE = (*ROLES, "skip")
_PUNCTUATION = re.compile(r"[\W_]+")


@lru_cache(maxsize=1024)
def _fold_short(name: str) -> str:
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", name)).casefold() or name.strip()


def fold(name: str) -> str:
    """A name without case and punctuation, so that `Conversation ID` and `conversation_id` are equal."""
    return _fold_short(name[:200])


def _find(kind: str, given: str | None, names: tuple[str, ...]) -> list[str]:
    folded = {fold(name): name for name in names}
    return [folded[name] for name in ([fold(given)] if given else _USUAL_NAMES[kind]) if name in folded]


# Most of a file's records have the same keys.
_find_remembered = lru_cache(maxsize=256)(_find)


def is_bare_id(name: str) -> bool:
    """A name that does not say whether it is a conversation's id or a message's."""
    return fold(name) in ("id", "uuid", "recordid")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    encoding: str = "utf-8"
    # "none" reads a log as one conversation.
    id_field: str | None = None
    messages_field: str | None = None
    role_field: str | None = None
    content_field: str | None = None
    # "none" keeps the file's order, whatever columns it has.
    order_field: str | None = None
    # The fields, and the types of part, to leave out, with commas between.
    ignore_field: str | None = None
    # Folded name in the file -> role.
    roles: Mapping[str, str] = field(default_factory=dict)
    # For a request's body: a message in the chat format is kept as it was sent, as on every other route.
    keeps_chat_messages: bool = False
    # For an import: each line of an export is kept as it is, whatever its size.
    keeps_whole_lines: bool = False

    @property
    def names_message_fields(self) -> bool:
        return any((self.messages_field, self.role_field, self.content_field, self.order_field))

    @property
    def ignored(self) -> set[str]:
        return {fold(name) for name in (self.ignore_field or "").split(",") if name.strip()}

    def given(self, kind: str) -> str | None:
        name: str | None = getattr(self, f"{kind}_field")
        return None if name == "none" and kind in ("id", "order") else name

    def fields(self, kind: str, names: Iterable[str]) -> list[str]:
        """Those of `names` that can hold the id, messages, role, content or order, likeliest first."""
        names = tuple(names)
        find = _find_remembered if len(names) < 40 and sum(map(len, names)) < 1000 else _find
        return list(find(kind, getattr(self, f"{kind}_field"), names))

    def role(self, name: str) -> str | None:
        folded = fold(name)
        return self.roles.get(folded) or _USUAL_ROLES.get(folded)


def parse_roles(pairs: Iterable[str]) -> dict[str, str]:
    """`ReadOptions.roles` from texts such as "shopper=user"."""
    roles = {}
    for pair in pairs:
        name, _, role = pair.rpartition("=")
        if not name or fold(role) not in _ROLES_TO_GIVE:
            raise InvalidRequest(
                f'"{pair[:100]}" should be NAME=ROLE, where ROLE is one of: {", ".join(_ROLES_TO_GIVE)}.',
                param="role",
            )
        roles[fold(name)] = fold(role)
    return roles
