"""Redis: wake-ups and live events. Nothing here needs to survive."""
