"""The list of features, and what web, worker and `turnlane migrate` each read from their descriptions."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import sqlalchemy as sa

from turnlane.core.jsonio import Json
from turnlane.db.functions import Hooks
from turnlane.features.description import Exported, Feature, InboxSource, JobKind, Periodic
from turnlane.queue.claim import Claim

# Each is a folder beside this file. Their hooks run in this order.
NAMES = (
    "turns",
    "sessions",
    "streams",
    "status",
    "usage",
    "access",
    "audit",
    "search",
    "calls",
    "approvals",
    "schedules",
    "handovers",
    "memory",
    "secrets",
    "tasks",
    "feedback",
    "rollouts",
    "callbacks",
    "inbox",
    "diagnosis",
    "replays",
    "responses",
    "chats",
    "files",
    "channels",
    "transfers",
    "retention",
)


@cache
def features() -> list[Feature]:
    # A feature may add columns to the queue's tables, and an export would silently lack those that are not loaded.
    for tables in filter(find_spec, (f"{__package__}.{name}.tables" for name in NAMES)):
        import_module(tables)
    return [import_module(f"{__package__}.{name}.feature").feature for name in NAMES]


def route_modules() -> list[str]:
    named = zip(NAMES, features(), strict=True)
    return [f"{__package__}.{name}.{module}" for name, feature in named for module in feature.routes]


def job_kinds() -> list[JobKind]:
    return [kind for feature in features() for kind in feature.jobs]


def periodic_tasks() -> list[Periodic]:
    return [task for feature in features() for task in feature.periodic]


def scope_tables() -> list[sa.Table]:
    return [table for feature in features() for table in feature.scope_tables]


def exported_tables() -> dict[str, Exported]:
    """The exported tables by name, each after those that it refers to."""
    found = {each.table: each for feature in features() for each in feature.exported}
    return {table.name: found[table] for table in sa.schema.sort_tables(found)}


def effect_readers() -> dict[str, Callable[[sa.Connection, Claim], Json]]:
    return {effect.kind: effect.read for feature in features() for effect in feature.effects if effect.read}


def inbox_kinds() -> set[str]:
    return {source.kind for feature in features() for source in feature.inbox}


def sql_hooks() -> Hooks:
    hooks = defaultdict(list)
    for feature in features():
        for name, sql in feature.hooks.items():
            hooks[name].append(sql)
        for effect in feature.effects:
            call = f"{effect.commit}(t, s, p_key, p_change)"
            hooks["effect"].append(f"IF p_kind = '{effect.kind}' THEN RETURN {call}; END IF;")
            if effect.outdated:
                call = f"{effect.outdated}(t, s, p_key, p_change)"
                hooks["effect_outdated"].append(f"IF p_kind = '{effect.kind}' THEN RETURN {call}; END IF;")
        for source in feature.inbox:
            hooks["inbox_items"].append(_items_sql(source))
            if source.watch:
                hooks["inbox_watched"].append(_watch_sql(source))
    conditions = {task.name: task.when for task in periodic_tasks() if task.when}
    for kind in job_kinds():
        conditions[kind.name] = f"has_due_job('{kind.name}')"
        if kind.details:
            hooks["job_details"].append(f"IF j.kind = '{kind.name}' THEN RETURN {kind.details}(j); END IF;")
    hooks["work_due"] = [
        f"CASE WHEN {condition} THEN '{name}' END," for name, condition in conditions.items()
    ]
    return hooks


def _items_sql(source: InboxSource) -> str:
    return (
        f"IF p_kind IS NULL OR p_kind = '{source.kind}' THEN RETURN QUERY SELECT '{source.kind}'::text, own.*"
        f" FROM {source.items}(p_session_pk) own WHERE p_key IS NULL OR own.key = p_key; END IF;"
    )


def _watch_sql(source: InboxSource) -> str:
    return (
        f"RETURN QUERY SELECT own.session_pk FROM {source.watch}() own WHERE NOT EXISTS ("
        "SELECT FROM inbox_items i WHERE i.session_pk = own.session_pk AND i.key = own.key OFFSET 0);"
    )
