"""A session's history together with what the customer wrote in turns that have failed or not yet ended."""

from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from turnlane.core.messages import Message
from turnlane.db.functions import sql_function
from turnlane.queue.tables import messages, sessions


def with_unstored(db: sa.Connection, histories: Mapping[int, list[Message]]) -> dict[int, list[Message]]:
    """Add the unstored inputs to histories that are given by their session's pk.

    Each message is put where its turn would have stored it. `db` must read the snapshot that the histories are from.
    """
    turn = sql_function.unstored_turns(sessions.c.pk).table_valued("seq", "input").lateral()
    before = sa.select(sa.func.count()).where(
        messages.c.session_pk == sessions.c.pk, messages.c.turn_seq <= turn.c.seq
    )
    query = sa.select(sessions.c.pk, before.scalar_subquery(), turn.c.input).join_from(
        sessions, turn, sa.true()
    )
    unstored = defaultdict(list)
    for pk, place, given in db.execute(query.where(sessions.c.pk.in_(histories)).order_by(turn.c.seq.desc())):
        unstored[pk].append(
            (place, [each for each in given if each["role"] == "user" and "deleted" not in each])
        )
    whole = {pk: list(history) for pk, history in histories.items()}
    for pk, parts in unstored.items():
        for place, said in parts:
            whole[pk][place:place] = said
    return whole
