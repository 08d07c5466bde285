"""Diagnosis: why a session's customer has had no reply, from its turns, approvals, messages and callbacks."""

from turnlane.features.diagnosis.reading import diagnose
