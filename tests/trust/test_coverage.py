"""No table escapes erasure or export, and no route the audit trail."""

from unittest.mock import MagicMock, patch

from turnlane.db.columns import metadata
from turnlane.features.installed import exported_tables, features, scope_tables
from turnlane.web.app import create_app
from turnlane.web.auth import is_open

# These name a scope, and are not erased with it.
OUTLIVING = {
    "audit": "It says who erased the scope.",
    "browser_tokens": "A trigger deletes a session's, and the others expire within a day.",
    "usage_log": "The feature's `scope_erased` takes the name out.",
    "usage_totals": "The same.",
}


def goes_with_a_session(table):
    parents = {key.column.table for key in table.foreign_keys if key.ondelete == "CASCADE"} - {table}
    return table.name == "sessions" or any(map(goes_with_a_session, parents))


def customers_tables():
    features()
    named = (table for table in metadata.tables.values() if {"session_pk", "scope"} & {*table.c.keys()})
    return {*named, *filter(goes_with_a_session, metadata.tables.values())}


def test_each_table_of_a_session_or_a_scope_is_erased_with_it():
    left = {table.name for table in customers_tables() - {*scope_tables()} if not goes_with_a_session(table)}
    assert left == OUTLIVING.keys()


def test_each_is_exported_or_says_why_not():
    excused = {table.name for feature in features() for table, why in feature.not_exported.items() if why}
    assert {table.name for table in customers_tables()} - excused == {"sessions", *exported_tables()}


def test_no_exported_column_refers_to_a_row_by_its_pk():
    for name, exported in exported_tables().items():
        pks = {column for column in exported.table.c.keys() if column.endswith("_pk")}  # noqa: SIM118
        assert pks <= {"session_pk", *exported.local}, name


def test_each_route_is_audited_or_says_why_not():
    with patch("turnlane.web.app.WebState"):
        app = create_app(MagicMock())
    for rule in app.url_map.iter_rules():
        if not is_open(rule.endpoint) and rule.rule != "/metrics":
            marks = vars(app.view_functions[rule.endpoint])
            if not marks.get("is_audited"):
                assert marks.get("why_not_audited"), (
                    f"Put one of api/audit.py's decorators on {rule.endpoint}."
                )
                assert rule.methods.isdisjoint({"PUT", "PATCH", "DELETE"}) or "feedback" in rule.rule
