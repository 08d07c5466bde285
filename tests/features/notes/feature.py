from collections import defaultdict
from functools import partial

from turnlane.features.notes.tables import note_counts, notes

from turnlane.db.pool import call
from turnlane.features.description import Feature, InboxSource, JobKind, Periodic
from turnlane.queue.jobs import take_job


def shout(backend, job):
    with backend.db.transaction() as db:
        if take_job(db, job):
            db.execute(notes.update().filter_by(id=job.key).values(text=job.details.upper()))
            call(db, "recheck_inbox", session_pk=job.session_pk)


def export(db, sessions):
    found = defaultdict(lambda: {"notes": []})
    for row in db.execute(notes.select().where(notes.c.session_pk.in_([each.pk for each in sessions]))):
        found[row.session_pk]["notes"].append(row.text)
    return found


WORDS = "a customer's words"


def fail(_backend):
    raise LookupError(WORDS)


feature = Feature(
    routes=["routes"],
    jobs=[JobKind("note", lambda backend: partial(shout, backend), details="note_text")],
    periodic=[Periodic("always_fails", fail, seconds=0.2)],
    inbox=[InboxSource("note", "open_notes")],
    hooks={"turn_ended": "PERFORM count_for_notes(s);"},
    scope_tables=[note_counts],
    export=export,
)
