"""Schedules: events that a session gets later."""

from turnlane.features.schedules.firing import fire_due
from turnlane.features.schedules.stored import add_schedule, list_schedules, remove_schedule, schedule_keys
