"""Rebuilding the GIN indexes, with the test playing the worker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from tests.queue.driver import OWNER, Queue
from tests.queue.test_indexing import catch_up, listed, say
from tests.support.pooler import pooler
from tests.support.waiting import wait_until
from turnlane.core.errors import Conflict, Unavailable
from turnlane.db.migrate import migrate
from turnlane.db.revision import SCHEMA
from turnlane.features.installed import sql_hooks
from turnlane.features.retention.rebuilding import RebuildKeepsFailing, rebuild_index
from turnlane.features.sessions.erasing import erase_session

INDEX = "message_words_found"


def size(queue):
    return queue.sql(f"SELECT pg_relation_size('turnlane.{INDEX}')")[0][0]


def copies(queue):
    return [
        name for (name,) in queue.sql("SELECT relname FROM pg_class WHERE starts_with(relname, %s)", INDEX)
    ]


def is_on_disk(queue, word):
    queue.sql("VACUUM turnlane.message_words")
    queue.sql("CHECKPOINT")
    return (
        word.encode()
        in queue.sql(f"SELECT pg_read_binary_file(pg_relation_filepath('turnlane.{INDEX}'))")[0][0]
    )


def make_old(queue, column="seen_at", age="31 days"):
    queue.sql(f"UPDATE turnlane.index_builds SET {column} = now() - %s::interval WHERE name = %s", age, INDEX)


@pytest.fixture(autouse=True)
def stored(queue):
    say(queue, "kept", "parcel")
    catch_up(queue)
    assert not rebuild_index(queue)


@contextmanager
def rebuild_behind(holding, waiting, queue, url, rebuild):
    """Yields the backend and the future of a rebuild that waits for the transaction `holding`."""
    make_old(queue)
    with ThreadPoolExecutor(1) as thread, psycopg.connect(url) as other:
        other.execute(holding)
        rebuilding = thread.submit(rebuild, queue)
        yield wait_until(lambda: queue.sql(waiting))[0][0], rebuilding


def rebuild_under_way(queue, url, rebuild=rebuild_index):
    """A rebuild waits for older snapshots, such as a backup's."""
    backup = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1"
    waiting = """SELECT pid FROM pg_stat_progress_create_index
        WHERE datname = current_database() AND phase = 'waiting for old snapshots'"""
    return rebuild_behind(backup, waiting, queue, url, rebuild)


def rebuild_held_up(queue, url, rebuild=rebuild_index):
    """Before it begins, a rebuild waits for its table's lock, which a vacuum may hold."""
    vacuum = "LOCK turnlane.message_words IN SHARE UPDATE EXCLUSIVE MODE"
    waiting = """SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND starts_with(query, 'REINDEX') AND wait_event_type = 'Lock'"""
    return rebuild_behind(vacuum, waiting, queue, url, rebuild)


def cut_off_a_rebuild(queue, url):
    with rebuild_under_way(queue, url) as (backend, rebuilding):
        queue.sql("SELECT pg_terminate_backend(%s, 10000)", backend)
        assert isinstance(rebuilding.exception(), Unavailable)


def index_and_erase_many_words(queue):
    before = size(queue)
    many = "array_to_tsvector(ARRAY(SELECT md5(%s || n) FROM generate_series(1, 20000) n))"
    for number in range(8):
        queue.sql(f"UPDATE turnlane.message_words SET words = {many} WHERE position = 2", f"{number} ")
    queue.sql("DELETE FROM turnlane.message_words WHERE position = 2")
    queue.sql("VACUUM turnlane.message_words")
    assert size(queue) > before + 8_000_000


def test_an_index_is_not_rebuilt_for_growth_that_is_small_beside_its_table(queue):
    index_and_erase_many_words(queue)
    queue.sql("ALTER TABLE turnlane.message_words ADD padding text, ALTER padding SET STORAGE EXTERNAL")
    queue.sql("UPDATE turnlane.message_words SET padding = repeat('x', %s::int)", size(queue))
    assert not rebuild_index(queue)
    queue.sql("UPDATE turnlane.message_words SET padding = NULL")
    queue.sql("VACUUM turnlane.message_words")
    assert rebuild_index(queue)


def test_an_index_that_has_grown_with_erased_words_shrinks_again(queue):
    before = size(queue)
    index_and_erase_many_words(queue)
    assert [rebuild_index(queue), rebuild_index(queue)] == [True, False]
    assert (size(queue) <= before, listed(queue, q="parcel")) == (True, ["kept"])


def test_an_erased_word_is_gone_from_the_index_after_a_month(queue):
    say(queue, "gone", "card 4111111111111111")
    catch_up(queue)
    assert is_on_disk(queue, "4111111111111111")
    erase_session(queue, OWNER.session("gone"))
    assert (rebuild_index(queue), is_on_disk(queue, "4111111111111111")) == (False, True)
    make_old(queue)
    assert (rebuild_index(queue), is_on_disk(queue, "4111111111111111")) == (True, False)


@pytest.mark.parametrize("unfinished", [rebuild_under_way, rebuild_held_up])
def test_turns_and_searches_go_on_during_a_rebuild_and_no_second_one_begins(
    queue, migrated_database_url, unfinished
):
    with unfinished(queue, migrated_database_url) as (_, rebuilding):
        say(queue, "meanwhile", "parcel")
        catch_up(queue)
        assert listed(queue, q="parcel") == ["meanwhile", "kept"]
        make_old(queue, "tried_at")
        assert not rebuild_index(queue)
    assert rebuilding.result()
    assert (listed(queue, q="parcel"), copies(queue)) == (["meanwhile", "kept"], [INDEX])


def test_a_rebuild_that_was_cut_off_is_done_an_hour_later_and_leaves_no_copy(queue, migrated_database_url):
    cut_off_a_rebuild(queue, migrated_database_url)
    assert (len(copies(queue)), rebuild_index(queue), listed(queue, q="parcel")) == (2, False, ["kept"])
    make_old(queue, "tried_at", "61 minutes")
    assert (rebuild_index(queue), copies(queue), rebuild_index(queue)) == (True, [INDEX], False)


def test_a_second_failure_is_reported_until_the_index_is_rebuilt_even_by_hand(queue, migrated_database_url):
    for _ in range(2):
        make_old(queue, "tried_at")
        cut_off_a_rebuild(queue, migrated_database_url)
    with pytest.raises(RebuildKeepsFailing, match=INDEX):
        rebuild_index(queue)
    queue.sql(f"DROP INDEX turnlane.{INDEX}_ccnew; REINDEX INDEX turnlane.{INDEX}")
    assert not rebuild_index(queue)


def test_an_index_is_not_taken_for_another_that_has_its_file_number_after_a_restore(queue):
    another = "SELECT min(file) FROM turnlane.index_builds WHERE name <> %s"
    queue.sql(f"UPDATE turnlane.index_builds SET file = ({another}) WHERE name = %s", INDEX, INDEX)
    make_old(queue)
    assert not rebuild_index(queue)
    make_old(queue)
    assert [rebuild_index(queue), rebuild_index(queue)] == [True, False]


def test_a_rebuild_outlasts_a_statement_timeout(queue):
    [(database,)] = queue.sql("SELECT current_database()")
    queue.sql(f'ALTER DATABASE "{database}" SET statement_timeout = 500')
    make_old(queue)
    has_waited = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
        AND starts_with(query, 'REINDEX') AND state = 'active' AND query_start < now() - interval '0.7 s'"""
    with ThreadPoolExecutor(1) as thread, queue.db.transaction(snapshot=True):
        rebuilding = thread.submit(rebuild_index, queue)
        wait_until(lambda: rebuilding.done() or queue.sql(has_waited))
    assert rebuilding.result()


@pytest.mark.parametrize("unfinished", [rebuild_under_way, rebuild_held_up])
def test_an_upgrade_ends_a_rebuild_that_a_stopped_worker_has_left_and_a_refused_one_does_not(
    queue, migrated_database_url, unfinished
):
    def connect_as_an_earlier_release():
        name = "turnlane 0026.000000 worker"
        return psycopg.connect(migrated_database_url, application_name=name, autocommit=True)

    def rebuild(_):
        with connect_as_an_earlier_release() as db:
            db.execute(f"REINDEX INDEX CONCURRENTLY turnlane.{INDEX}")

    with unfinished(queue, migrated_database_url, rebuild) as (_, rebuilding):
        queue.sql(f"ALTER SCHEMA {SCHEMA} RENAME TO turnlane_0000000000000000")
        with connect_as_an_earlier_release(), pytest.raises(Conflict, match="nothing was changed"):
            migrate(queue.settings, sql_hooks())
        assert not rebuilding.done()
        migrate(queue.settings, sql_hooks())
        assert isinstance(rebuilding.exception(), psycopg.OperationalError)


@pytest.mark.slow
def test_an_index_is_rebuilt_through_pgbouncer(queue, postgres, migrated_database_url, redis_url):
    file = f"SELECT pg_relation_filenode('turnlane.{INDEX}')"
    before = queue.sql(file)
    make_old(queue)
    with pooler(postgres, 3) as through, Queue(through(migrated_database_url), redis_url) as pooled:
        assert [rebuild_index(pooled), rebuild_index(pooled)] == [True, False]
    assert (queue.sql(file) != before, copies(queue), listed(queue, q="parcel")) == (True, [INDEX], ["kept"])
