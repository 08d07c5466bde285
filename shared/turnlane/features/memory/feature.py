from turnlane.features.description import Effect, Feature
from turnlane.features.memory.stored import export_memory, read_for_turn, restore_memory
from turnlane.features.memory.tables import memory

feature = Feature(
    routes=["routes"],
    effects=[Effect("memory", commit="change_memory", read=read_for_turn)],
    scope_tables=[memory],
    export=export_memory,
    restore=restore_memory,
)
