"""Agents that misbehave, and a well-behaved async one."""

import asyncio
import time

from engine import reply_to


async def blocks(turn):
    time.sleep(3600)


async def holds_a_thread(turn):
    await asyncio.to_thread(time.sleep, 3600)


def says_too_much(turn):
    return "x" * 25_000_000


def hoards(turn):
    turn.state.setdefault("notes", []).append(turn.text * 10)
    return "noted"


async def behaves(turn):
    return reply_to(len(turn.history), turn.text)
