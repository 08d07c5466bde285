"""What the index holds for a message and for a session's id, and the conditions that search it."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY

from turnlane.core.ids import AllScopes, Owner, Scopes
from turnlane.features.search.tables import id_words, input_words, message_words
from turnlane.features.search.words import Phrase, as_tsvector

_PIECE = 3


class Match(NamedTuple):
    """The rows of some index tables whose words answer a query."""

    tables: Sequence[sa.Table]
    tsquery: str

    def rows(self) -> sa.Select[Any]:
        """The session of each matching row, found through the index of words.

        The offset keeps the planner from starting anywhere else.
        """
        found = (sa.select(each.c.session_pk).where(self._answers(each)).offset(0) for each in self.tables)
        return sa.select(sa.union_all(*found).subquery())

    def is_in(self, session_pk: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        return sa.or_(*(self.rows_of(each, session_pk).offset(0).exists() for each in self.tables))

    def rows_of(
        self, table: sa.Table, session_pk: sa.ColumnElement[Any], *order: sa.ColumnElement[Any]
    ) -> sa.Select[Any]:
        """One session's matching rows.

        For a common word, reading its rows is far cheaper than asking the index of words.
        """
        own = table.select().where(table.c.session_pk == session_pk).correlate_except(table)
        rows = own.order_by(*order).offset(0).lateral()
        return sa.select(rows).where(self._answers(rows))

    def _answers(self, rows: sa.FromClause) -> sa.ColumnElement[bool]:
        return rows.c.words.bool_op("@@")(sa.cast(self.tsquery, TSQUERY))


def owner_words(owner: Owner) -> str:
    """Each row has a word for its tenant and one for its scope, so a search reads no one else's rows."""
    return f"{_word_for(AllScopes(owner.tenant))} {_word_for(owner)}"


def words_of_message(owner: Owner, text: str) -> str:
    return f"{owner_words(owner)} {as_tsvector(text)}"


def words_of_id(owner: Owner, session_id: str) -> str:
    return " ".join([owner_words(owner), *_pieces(session_id)])


def match_text(scopes: Scopes, phrases: Sequence[Phrase]) -> Match:
    return Match(
        [message_words, input_words],
        " & ".join([_word_for(scopes), *(each.as_tsquery() for each in phrases)]),
    )


def match_id(scopes: Scopes, part: str) -> Match:
    """Match the ids that may contain `part`.

    This also finds ids that have its pieces in another order, so the id itself has to be checked.
    """
    pieces = _pieces(part)
    return Match([id_words], " & ".join([_word_for(scopes), *(pieces[: 1 - _PIECE] or [f"{pieces[0]}:*"])]))


def _pieces(text: str) -> list[str]:
    """Three bytes from each place on. Like ILIKE on an id, this ignores only the case of ASCII letters."""
    data = text.encode().lower()
    return [data[at : at + _PIECE].hex() for at in range(len(data))]


def _word_for(scopes: Scopes) -> str:
    return "@" + hashlib.blake2b("\0".join(scopes).encode(), digest_size=4).hexdigest()
