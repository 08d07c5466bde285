"""256 engines computing in one worker for two default leases, with a second worker standing by."""

import time

from bench.load import until
from bench.results import Target
from bench.systems import turnlane

TARGETS = [Target("turns with attempts above 1", "at most", 0)]


async def measure(quick):
    engines, seconds = (4, 1) if quick else (256, 20)
    with turnlane.start() as system:
        submitted = await system.submit_many(engines, agent="computing")
        await until(lambda: system.count("turns WHERE status = 'running'") == engines)
        system.stack.start_worker()
        began, draft = time.time(), system.stack.folder / "stop-at.new"
        draft.write_text(str(began + seconds))
        draft.rename(draft.with_suffix(""))
        turns = await system.collect(submitted)
        return {
            "turns with attempts above 1": sum(turn["attempts"] > 1 for turn in turns),
            "seconds to the last reply": time.time() - began,
        }
