"""Memory: JSON values that a scope's sessions share."""

from turnlane.features.memory.stored import (
    add_memory,
    delete_entry,
    erase_memory,
    get_entry,
    list_entries,
    put_entry,
    read_memory,
)
from turnlane.features.memory.tables import memory
