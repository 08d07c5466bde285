"""Moving files from PostgreSQL to TURNLANE_FILES_URL, and deleting them there.

A file always commits with its message first, so an outage of the store refuses no message, and leaves no object
that nothing names.
"""

from datetime import timedelta

import sqlalchemy as sa

from turnlane.db.columns import NOW
from turnlane.features.files.objects import objects_of
from turnlane.features.files.tables import dropped_objects, files
from turnlane.queue.backend import Backend

# After this, another worker takes over a move that has not ended.
_MOVE_TIME = timedelta(minutes=2)
_BATCH = 100


def move_file(backend: Backend) -> bool:
    """Move one file's data to the store, and return whether there was one to move."""
    if backend.settings.files_url is None:
        return False
    objects = objects_of(backend.settings)
    is_free = files.c.moved_at.is_(None) | (files.c.moved_at < NOW - _MOVE_TIME)
    first = sa.select(files.c.pk).where(files.c.data.is_not(None), is_free).order_by(files.c.pk).limit(1)
    begun = files.update().values(
        object=sa.func.coalesce(files.c.object, sa.func.gen_random_uuid()), moved_at=NOW
    )
    claim = begun.where(
        files.c.pk == first.with_for_update(skip_locked=True, key_share=True).scalar_subquery()
    )
    with backend.db.connect() as db:
        row = db.execute(claim.returning(files.c.pk, files.c.object, files.c.data)).first()
    if row is None:
        return False
    objects.put(row.object, row.data)
    with backend.db.connect() as db:
        db.execute(files.update().filter_by(pk=row.pk).values(data=None))
    return True


def delete_objects(backend: Backend) -> bool:
    """Delete a batch of erased files from the store. Two workers may delete the same one, which does no harm."""
    with backend.db.connect() as db:
        due = sa.select(dropped_objects.c.object).where(dropped_objects.c.due_at <= NOW)
        names = db.scalars(due.limit(_BATCH)).all()
    for name in names:
        objects_of(backend.settings).delete(name)
        with backend.db.connect() as db:
            db.execute(dropped_objects.delete().filter_by(object=name))
    return len(names) == _BATCH
