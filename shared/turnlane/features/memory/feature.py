from turnlane.features.description import Effect, Feature, Periodic
from turnlane.features.memory.stored import export_memory, forget_removals, read_for_turn, restore_memory
from turnlane.features.memory.tables import memory, memory_removals

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("memory_removals", forget_removals, seconds=300)],
    effects=[Effect("memory", commit="change_memory", read=read_for_turn, outdated="memory_has_moved_on")],
    scope_tables=[memory, memory_removals],
    export=export_memory,
    restore=restore_memory,
)
