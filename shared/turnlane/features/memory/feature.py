from turnlane.features.description import Effect, Feature, Periodic
from turnlane.features.memory.past import forget_past
from turnlane.features.memory.stored import export_memory, forget_removals, read_for_turn, restore_memory
from turnlane.features.memory.tables import memory, memory_removals, past_memory

feature = Feature(
    routes=["routes"],
    periodic=[
        Periodic("memory_removals", forget_removals, seconds=300),
        Periodic("past_memory", forget_past, seconds=3600),
    ],
    effects=[Effect("memory", commit="change_memory", read=read_for_turn, outdated="memory_has_moved_on")],
    scope_tables=[memory, memory_removals, past_memory],
    export=export_memory,
    restore=restore_memory,
    not_exported={
        memory: "It is each conversation's `memory`.",
        memory_removals: "It only guards against turns that are under way.",
        past_memory: "It holds values that were overwritten, for a while.",
    },
)
