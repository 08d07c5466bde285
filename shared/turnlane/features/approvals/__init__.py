"""Approvals: tool calls that wait for a person. The gate holds them, and the ending turn commits them."""

from turnlane.features.approvals.deciding import Verdict, decide, expire_due
from turnlane.features.approvals.reading import Reach, get_approval, list_approvals, pending_approvals
