import re
from pathlib import Path

import pytest

from turnlane.core.errors import ConfigError
from turnlane.db import functions
from turnlane.db.revision import SCHEMA
from turnlane.features.installed import sql_hooks

SOURCE = Path(functions.__file__).parents[1]


def test_what_is_installed_is_the_files_with_their_hooks_filled_in(queue):
    composed = functions.compose(sql_hooks())
    bodies = queue.sql("SELECT prosrc FROM pg_proc WHERE pronamespace = %s::regnamespace", SCHEMA)
    assert len(bodies) == len(re.findall("^CREATE ", composed, re.MULTILINE))
    assert all(body in composed for (body,) in bodies)
    assert "-- hook:" not in composed


def test_a_mistyped_hook_is_refused():
    with pytest.raises(ConfigError, match=r'no SQL hook "turn_endd"\. Did you mean "turn_ended"'):
        functions.compose({"turn_endd": ["NULL;"]})


def test_every_function_that_python_calls_has_its_settings(queue):
    source = "".join(path.read_text() for path in SOURCE.rglob("*.py"))
    called = set(re.findall(r'\bcall[(,]\s*(?:\w+,\s*)?"(\w+)"', source))
    query = "SELECT proname FROM pg_proc WHERE pronamespace = %s::regnamespace AND proconfig IS NOT NULL"
    assert len(called) > 20
    assert called <= {name for (name,) in queue.sql(query, SCHEMA)}


def test_the_queue_names_no_feature():
    words = (
        r"approv|schedules?\b|rollout|candidate|callback|deliver|replay|budget|feedback|search|memory|browser"
    )
    files = [path for path in (SOURCE / "queue").iterdir() if path.is_file()]
    assert len(files) > 20
    lines = [f"{path.name}: {line}" for path in files for line in path.read_text().splitlines()]
    assert [line for line in lines if re.search(words, line, re.IGNORECASE)] == []


def test_the_queue_calls_no_function_of_a_feature():
    def sql_of(folder):
        return "".join(path.read_text() for path in (SOURCE / folder).rglob("*.sql"))

    theirs = set(re.findall(r"CREATE FUNCTION (\w+)", sql_of("features")))
    assert len(theirs) > 20
    assert theirs & set(re.findall(r"(\w+)\(", sql_of("queue"))) == set()
