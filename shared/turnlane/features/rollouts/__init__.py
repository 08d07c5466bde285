"""Sending a share of an agent's sessions to another agent, and comparing the two."""

from turnlane.features.rollouts.changing import put_rollout, stop_rollout, watch_rollouts
from turnlane.features.rollouts.reading import list_rollouts, read_rollout, rollout_samples
