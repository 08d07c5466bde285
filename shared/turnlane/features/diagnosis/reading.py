"""Gathering the findings about one session."""

from turnlane.core.ids import SessionKey
from turnlane.core.urls import without_password
from turnlane.features.callbacks.replying import reply_url
from turnlane.features.diagnosis import of_callbacks, of_calls, of_ended, of_unfinished
from turnlane.features.diagnosis.types import Diagnosis, Finding
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import get_session

_SEVERITIES = ("error", "warning", "info", "ok")


def diagnose(backend: Backend, key: SessionKey) -> Diagnosis:
    """Gather the session's findings, the most severe first.

    All is read as of one moment, or a turn that ends meanwhile could be missed together with its callback.
    """
    with backend.db.transaction(snapshot=True) as db:
        session = get_session(db, key)
        latest = of_unfinished.find(db, session) or of_ended.find(db, session)
        others = [
            *of_calls.find(db, session),
            *of_callbacks.find(db, session),
            *of_ended.find_approvals(db, session),
            *of_ended.find_earlier_failures(db, session, latest.turn_id),
        ]
        url = reply_url(db, backend.config, session)
    # Never report that all is well beside a finding that says otherwise.
    findings = others if others and latest.severity == "ok" else [latest, *others]
    return Diagnosis(
        session_id=session.id, findings=sorted(findings, key=_rank), reply_url=url and without_password(url)
    )


def _rank(finding: Finding) -> int:
    return _SEVERITIES.index(finding.severity)
