"""A rolling restart of two workers under load, and then kill -9 of one, with the default lease."""

import asyncio
import time

from bench.load import keep_talking, until
from bench.results import Target
from bench.systems import turnlane

TARGETS = [
    Target("kill to the last rerun's reply, s", "at most", 2),
    Target("the same for a worker that had just started, s", "at most", 2),
    Target("turns rerun by the restart", "at most", 0),
    Target("turns failed by the restart", "at most", 0),
]
# The time depends on where between two heartbeats the kill falls.
REPEATS = 5


async def restart_under_load(system, sessions):
    stack = system.stack

    def replace_workers():
        for old in list(stack.workers):
            stack.start_worker()
            old.stop()
        time.sleep(1)

    restart = asyncio.create_task(asyncio.to_thread(replace_workers))
    try:
        turns = await keep_talking(system, sessions, restart.done, agent="counted", metadata={"seconds": 0.3})
    finally:
        await restart
    return {
        "turns during the restart": turns,
        "turns rerun by the restart": len((stack.folder / "calls").read_text().split()) - turns,
        "turns failed by the restart": system.count("turns WHERE status <> 'completed'"),
    }


async def seconds_to_recover(system, worker, turn_ids, submitted):
    """From killing the worker until the last of its turns has its right reply."""
    killed_at = time.monotonic()
    worker.kill()
    await system.collect((turn_id, submitted[turn_id]) for turn_id in turn_ids)
    return time.monotonic() - killed_at


async def kill_a_worker(system, sessions):
    """The kill follows the claims at once, when their leases have the longest to run."""
    submitted = dict(await system.submit_many(sessions, agent="stuck_at_first"))
    await until(lambda: system.count("turns WHERE status = 'running'") == sessions)
    [(pid, turn_ids)] = system.stack.sql(
        "SELECT pid, array_agg(turns.id) FROM turns JOIN workers ON workers.id = worker"
        " WHERE status = 'running' GROUP BY pid ORDER BY count(*) DESC LIMIT 1"
    )
    worker = next(worker for worker in system.stack.workers if worker.pid == pid)
    seconds = await seconds_to_recover(system, worker, turn_ids, submitted)
    return {"kill to the last rerun's reply, s": seconds, "turns killed": len(turn_ids)}


async def kill_a_new_worker(system):
    """It is killed as soon as it has claimed a turn. Returns the seconds until the last such turn is answered."""
    worker, submitted = system.stack.start_worker(), {}
    claimed = (
        "SELECT turns.id FROM turns JOIN workers ON workers.id = worker WHERE status = 'running' AND pid = %s"
    )
    while not system.stack.sql(claimed, [worker.pid]):
        submitted |= await system.submit_many(2, agent="stuck_at_first")
    turn_ids = [turn_id for (turn_id,) in system.stack.sql(claimed, [worker.pid])]
    return await seconds_to_recover(system, worker, turn_ids, submitted)


async def measure(quick):
    sessions = 4 if quick else 32
    with turnlane.start(workers=2) as system:
        restart = await restart_under_load(system, sessions)
        killed = await kill_a_worker(system, sessions)
        return (
            killed
            | {"the same for a worker that had just started, s": await kill_a_new_worker(system)}
            | restart
        )
