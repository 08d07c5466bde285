import sqlalchemy as sa

from turnlane.db.columns import NOW
from turnlane.features.description import Feature, Periodic
from turnlane.features.secrets.tables import session_secrets
from turnlane.queue.backend import Backend

_BATCH = 1000


def forget_expired(backend: Backend) -> bool:
    key = session_secrets.c["session_pk", "name"]
    due = sa.select(*key).where(session_secrets.c.sealed.is_not(None), session_secrets.c.expires_at <= NOW)
    some = sa.tuple_(*key).in_(due.limit(_BATCH).with_for_update(skip_locked=True))
    with backend.db.transaction() as db:
        return db.execute(session_secrets.update().where(some).values(sealed=None)).rowcount == _BATCH


feature = Feature(
    periodic=[Periodic("expired secrets", forget_expired, seconds=30)],
    hooks={
        "turn_accepted": "IF t.options -> 'secrets' IS NOT NULL THEN t := keep_secrets(t, s); END IF;",
        "claim_fields": "'secrets', secrets_of(s.pk),",
    },
    not_exported={session_secrets: "No route returns a secret."},
)
