"""A question and its answer in one record, which names no roles."""

from typing import Any

from turnlane.core.jsonio import Json
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord, quoted

_REPLIES = "response completion answer botresponse botreply botmessage assistantmessage assistantresponse"
# Folded, and in order of preference. A vague name counts only beside a clear one: beside `text`, `bot` is a flag.
_PAIRS = (
    ("prompt question query instruction usermessage userinput userquery input", f"{_REPLIES} output reply"),
    ("message text", _REPLIES),
    ("human user", f"{_REPLIES} assistant bot ai"),
)


def pair_keys(record: Any, options: ReadOptions) -> tuple[str, str] | None:
    if not isinstance(record, dict) or options.role_field or options.content_field:
        return None
    if set(map(fold, options.fields("role", record))) - {"type", "kind"}:
        return None
    if any(options.role(str(record[key])) for key in options.fields("role", record)):
        return None
    keys = {fold(key): key for key in record}
    for names in _PAIRS:
        ask, answer = (next((keys[name] for name in each.split() if name in keys), None) for each in names)
        if ask and answer:
            # Beside a text, `user` is its writer's name.
            is_name = fold(ask) in ("human", "user") and options.fields("content", record)
            is_text = type(record[ask]) is str and type(record[answer]) in (str, int, float, type(None))
            return (ask, answer) if is_text and not is_name else None
    return None


def named_pairs(items: list[Any], field: str, options: ReadOptions) -> list[Any]:
    """Gives names to each item that is two texts: a speaker and what they said, or a question and its answer."""
    firsts = [item[0] for item in items if _is_two_texts(item)]
    are_speakers = 2 * sum(bool(options.role(first)) for first in firsts) > len(firsts)
    are_exchanges = options.roles.get("second") == "assistant" or (
        fold(field).endswith("history") and not are_speakers
    )
    if not are_exchanges and firsts and not any(map(options.role, firsts)):
        raise BadRecord(
            f"its pairs of texts, such as the one that starts {quoted(firsts[0])}, do not say who wrote them. If the "
            "first is a speaker, say which, as in --role NAME=user. If it is a question, give --role second=assistant"
        )
    names = ("user", "assistant") if are_exchanges else ("role", "content")
    return [dict(zip(names, item, strict=True)) if _is_two_texts(item) else item for item in items]


def _is_two_texts(item: Any) -> bool:
    match item:
        case [str(), str() | None]:
            return True
    return False


def take_pair(record: Json, options: ReadOptions) -> list[Json]:
    """Takes the messages out of a record, if it is such a pair."""
    if not (keys := pair_keys(record, options)):
        return []
    ask, answer = map(record.pop, keys)
    if fold(keys[0]) == "instruction":
        # Alpaca's `input` is the text that the instruction is about.
        about = [key for key in record if fold(key) == "input" and isinstance(record[key], str)]
        ask = "\n\n".join(filter(None, [ask, *map(record.pop, about)]))
    said = {"user": ask, "assistant": answer}
    return [{"role": role, "content": text} for role, text in said.items() if text not in (None, "")]
