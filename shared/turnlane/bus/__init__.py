"""Redis: wake-ups and live events. Losing any of this data loses no turn."""
