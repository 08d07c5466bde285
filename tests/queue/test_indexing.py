"""The search index, with the test playing the worker that keeps it."""

import psycopg
import pytest

from tests.queue.driver import OWNER
from turnlane.core.ids import AllScopes, Owner
from turnlane.core.pages import PageRequest
from turnlane.features.search import indexing, listing
from turnlane.features.search.indexing import has_work, index_batch
from turnlane.features.search.listing import SessionFilter, list_sessions
from turnlane.features.sessions.changing import patch
from turnlane.features.sessions.erasing import erase_expired
from turnlane.features.status.reading import roll_up

# As an earlier release, or a fork, leaves it: no ended turn names it.
STORE = """
WITH made AS (
    INSERT INTO turnlane.sessions (tenant, scope, id, hash, last_position) VALUES ('default', '', %s, 0, 1) RETURNING pk
) INSERT INTO turnlane.messages SELECT pk, 1, 'm', 't', 0, '{"role": "user", "content": "stored"}' FROM made
"""


def catch_up(queue):
    with queue.db.connect() as db:
        roll_up(db)
    while index_batch(queue.db):
        pass


def listed(queue, scopes=OWNER, limit=100, **wanted):
    ids, page = [], {"has_more": True, "next_cursor": None}
    while page["has_more"]:
        asked = PageRequest(limit, page["next_cursor"], "desc")
        page = list_sessions(queue, scopes, SessionFilter(**wanted), asked)
        ids += [session["id"] for session in page["data"]]
    return ids


def say(queue, session, text, **options):
    queue.submit(session, text, **options)
    queue.complete(queue.claim(session))


def test_a_session_that_commits_after_a_later_one_is_not_missed(queue, migrated_database_url):
    with psycopg.connect(migrated_database_url) as slow:
        slow.execute(STORE, ["early"])
        queue.sql(STORE, "late")
        catch_up(queue)
        catch_up(queue)
    catch_up(queue)
    assert listed(queue, q="stored") == ["late", "early"]
    assert not has_work(queue.db)


def test_a_history_longer_than_a_batch_and_the_largest_message_are_indexed(queue, monkeypatch):
    monkeypatch.setattr(indexing, "_BYTES", 150)
    for name, text in (
        ("a", "one"),
        ("a", "two"),
        ("b", "".join(map(chr, range(0x4E00, 0x9F00))) * 9),
        ("b", "two"),
    ):
        say(queue, name, text)
    catch_up(queue)
    assert (listed(queue, q="two"), listed(queue, q="一丁")) == (["b", "a"], ["b"])


@pytest.mark.parametrize("indexed_before", [True, False])
@pytest.mark.parametrize("commits", [True, False])
def test_a_redaction_under_way_neither_leaves_words_nor_loses_any(
    queue, migrated_database_url, indexed_before, commits
):
    say(queue, "t", "secret")
    if indexed_before:
        catch_up(queue)
    with psycopg.connect(migrated_database_url) as other:
        other.execute(
            """UPDATE turnlane.messages SET message = message || '{"content": "rest"}' WHERE position = 1"""
        )
        catch_up(queue)
        other.commit() if commits else other.rollback()
    if commits:
        assert listed(queue, q="secret") == []
    catch_up(queue)
    assert listed(queue, q="rest" if commits else "secret") == ["t"]


def test_an_expired_session_leaves_nothing_in_the_index(queue):
    say(queue, "s", "secret")
    catch_up(queue)
    queue.sql("UPDATE turnlane.sessions SET expires_at = '2020-01-01'")
    erase_expired(queue)
    assert queue.sql("SELECT 1 FROM turnlane.sessions") == []
    for table in ("catalog", "id_words", "message_words"):
        assert queue.sql(f"SELECT * FROM turnlane.{table}") == []


def test_lists_do_not_wait_for_the_index(queue):
    def check(order):
        for _ in ("before indexing", "after"):
            assert listed(queue, AllScopes("default"), 1, sort="updated_at") == [
                f"id-{name}" for name in order
            ]
            assert sorted(listed(queue, AllScopes("default"), id_contains="D-")) == [f"id-{n}" for n in "abc"]
            catch_up(queue)

    for name in "abc":
        say(queue, f"id-{name}", "hi", owner=Owner("default", name))
    check("cba")
    say(queue, "id-a", "again", owner=Owner("default", "a"))
    check("acb")
    patch(queue, Owner("default", "b").session("id-b"), {"metadata": {}})
    check("bac")
    queue.submit("id-c", owner=Owner("default", "c"))
    check("cba")


def test_a_handoff_moves_a_session_to_its_new_agents_list(queue):
    for agent, other in (("rules", "rules-en"), ("rules-en", "rules")):
        say(queue, "s", "hi", agent=agent, handoff=True)
        for _ in ("before indexing", "after"):
            assert [listed(queue, AllScopes("default"), agent=name) for name in (agent, other)] == [["s"], []]
            catch_up(queue)


@pytest.mark.parametrize("scopes", [OWNER, AllScopes("default")])
@pytest.mark.parametrize("rare, tried", [(5000, 30), (2, 30), (2, 1)])
def test_rare_and_common_words_page_alike(queue, monkeypatch, scopes, rare, tried):
    monkeypatch.setattr(listing, "_RARE", rare)
    monkeypatch.setattr(listing, "_TRIED", tried)
    for number in range(8):
        say(queue, f"{'odd' if number % 2 else 'even'}{number}", "odd" if number % 2 else "even")
    catch_up(queue)
    for wanted in ({"q": "odd"}, {"id_contains": "dd"}, {"id_contains": "odd"}):
        assert listed(queue, scopes, 2, **wanted) == ["odd7", "odd5", "odd3", "odd1"]
