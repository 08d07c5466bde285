"""Messages that name their parents form a tree, of which one branch is the conversation."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.transcripts.fields import id_text, key_of
from turnlane.transcripts.messages.speakers import role_of
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord

PARENT = ("parentmessageid", "parentmessageuuid", "parentid", "parentuuid", "parent")
CURRENT = "currentid currentnode currentleafmessageuuid"
OWN_ID = "messageid uuid id"


def flattened(record: Any, options: ReadOptions) -> Any:
    """Replies nested under `children` as one list, since a long conversation is too deep to keep so."""
    if not isinstance(record, dict):
        return record
    for key in options.fields("messages", record):
        if isinstance(record[key], list) and any(map(_children, record[key])):
            flat: dict[Any, Any] = {}
            stack = [(item, "root") for item in reversed(record[key])]
            while stack:
                item, parent = stack.pop()
                if not isinstance(item, dict):
                    flat[len(flat)] = item
                    continue
                own = _own_id(item) or f"#{len(flat)}"
                stack += [(child, own) for child in reversed(_children(item))]
                links = ({} if _own_id(item) else {"id": own}) | (
                    {} if _parent_key(item) else {"parent": parent}
                )
                flat[own] = item | links | ({"children": []} if _children(item) else {})
            record = record | {key: list(flat.values())}
    return record


def live_branch(
    items: list[Any], current: str, options: ReadOptions, notes: Counter[str]
) -> list[int] | None:
    """Positions from the root to `current`, or else to the last leaf. None if the items are no such tree."""
    if options.order_field == "none" or not all(isinstance(item, dict) for item in items):
        return None
    named = [id_text(item.get(_parent_key(item))) for item in items]
    if not any(named) and not (current and any(map(_parent_key, items))):
        return None
    places = {_own_id(item): place for place, item in enumerate(items)}
    if not current and not places.keys() & set(named) - {""}:
        return None
    if "" in places or len(places) < len(items) or not (current or _are_edits(items, named, places, options)):
        notes["conversations whose parent ids do not single out one branch kept every message"] += 1
        return None
    parents = dict(zip(places, named, strict=True))
    if current and current not in places:
        raise BadRecord("its live branch ends at a message that it does not have")
    if not current:
        inner = set(named)
        current = next((own for own in reversed(places) if own not in inner), next(iter(places)))
    branch = [places[own] for own in path_to(current, parents)]
    if others := len(items) - len(branch):
        notes["messages on abandoned branches were left out"] += others
    return branch


def path_to(leaf: str, parents: Mapping[str, Any]) -> list[str]:
    branch: dict[str, None] = {}
    while isinstance(leaf, str) and leaf in parents:
        if leaf in branch:
            raise BadRecord("its messages' parents form a loop")
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))


def _are_edits(items: list[Json], parents: list[str], places: dict[str, int], options: ReadOptions) -> bool:
    """Whether the tree's branches are edits and regenerations, of which only one counts.

    A help desk's "in reply to" also makes a tree, but there every message was really said.
    """
    roots = [parent for parent in parents if parent not in places]
    if len(set(roots)) > 1 or roots.count("") > 1:
        return False
    roles = (role_of(item, options) for item in items)
    return len(set(zip(parents, roles, strict=True))) == len(set(parents))


def _children(item: Any) -> list[Any]:
    children = item.get("children") if isinstance(item, dict) else None
    return children if isinstance(children, list) and all(isinstance(c, dict) for c in children) else []


def _own_id(item: Json) -> str:
    return id_text(item.get(key_of(item, OWN_ID) or ""))


def _parent_key(item: Json) -> str:
    return next((key for key in item if fold(key) in PARENT), "")
