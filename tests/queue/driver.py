"""The queue's transitions on a real database, with the test playing the worker."""

from turnlane.config.agents import Config
from turnlane.config.settings import Settings
from turnlane.core.ids import Owner, new_id
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claimant, LeaseLost, claim_session
from turnlane.queue.finish import Outcome, finish_turn
from turnlane.queue.history import new_messages
from turnlane.queue.steps import save_steps
from turnlane.queue.submit import NewTurn, submit
from turnlane.queue.turns import get_turn

OWNER = Owner("default")
WORKER = Claimant("worker", ["rules", "rules-en"], 600.0)


class Queue(Backend):
    def __init__(self, database_url, redis_url):
        super().__init__(
            Settings(database_url=database_url, redis_url=redis_url, signing_keys=("k",)), Config()
        )

    def sql(self, statement, *parameters):
        with self.db.connect() as db:
            result = db.exec_driver_sql(statement, parameters)
            return result.all() if result.returns_rows else []

    def submit(self, session, text="hi", owner=OWNER, **options):
        new = NewTurn(session=owner.session(session), input=[{"role": "user", "content": text}], **options)
        return submit(self, new).id

    def turn(self, turn_id):
        return get_turn(self, OWNER, turn_id).to_json()

    def state(self, session):
        return self.sql("SELECT state FROM turnlane.sessions WHERE id = %s", session)[0][0]

    def pk(self, session):
        return self.sql("SELECT pk FROM turnlane.sessions WHERE id = %s", session)[0][0]

    def claim(self, session, by=WORKER, **options):
        return claim_session(self.db, by, self.pk(session), **options).claim

    def expire_lease(self, session):
        self.sql(
            "UPDATE turnlane.sessions SET ready_at = now() WHERE id = %s AND worker IS NOT NULL", session
        )

    def take_over(self, session):
        """As a worker with so short a lease that PostgreSQL's own recent start does not hold it back."""
        self.expire_lease(session)
        claim = self.claim(session, WORKER._replace(worker=new_id("successor"), lease=0.0))
        self.sql(
            "UPDATE turnlane.sessions SET ready_at = now() + '1 hour' WHERE id = %s AND worker IS NOT NULL",
            session,
        )
        return claim

    def save_progress(self, claim, progress):
        if not save_steps(self.db, claim, WORKER.worker, [], 0, progress):
            raise LeaseLost

    def complete(self, claim, reply="reply", then=None, effects=None):
        output = [{"role": "assistant", "content": reply}] if claim.agent else []
        *parts, last = claim.inputs
        parts.append(last._replace(messages=last.messages + claim.progress + output))
        messages = new_messages(self.signer, claim.signed_name, claim.last_position, parts)
        text = reply if output or "as_reply" in claim.options else None
        outcome = Outcome(
            status="completed", output=output, output_text=text, messages=messages, effects=effects
        )
        return finish_turn(self.db, claim, outcome, then)[1].claim

    def texts(self, session):
        query = "SELECT message ->> 'content' FROM turnlane.messages WHERE session_pk = %s ORDER BY position"
        return [text for (text,) in self.sql(query, self.pk(session))]
