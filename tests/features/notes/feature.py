from functools import partial

from turnlane.features.notes.tables import note_counts, notes

from turnlane.db.pool import call
from turnlane.features.description import Exported, Feature, InboxSource, JobKind, Periodic
from turnlane.queue.jobs import take_job


def shout(backend, job):
    with backend.db.transaction() as db:
        if take_job(db, job):
            db.execute(notes.update().filter_by(id=job.key).values(text=job.details.upper()))
            call(db, "recheck_inbox", session_pk=job.session_pk)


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
    exported=[Exported(notes)],
    not_exported={note_counts: "It is only a count."},
)
