import threading

import redis

from turnlane.bus.live_text import TextWriter, read_pieces
from turnlane.bus.outbox import Outbox
from turnlane.bus.signals import Signal


def test_parts_written_while_the_outbox_is_busy_keep_their_order(redis_url):
    outbox, busy, free = Outbox(redis_url), threading.Event(), threading.Event()
    outbox.send_soon(lambda: (busy.set(), free.wait(), [])[-1])
    busy.wait()
    writer = TextWriter(outbox, "channel", Signal("status", 1, 1, "turn_1"), attempt=1)
    for text in ("first", "second", "third"):
        writer.write(text)
        writer.start_part()
    writer.write("last")
    free.set()
    outbox.close()
    with redis.Redis.from_url(redis_url) as client:
        pieces = read_pieces(client, "turn_1", 1)
    assert [(piece.part, piece.text) for piece in pieces] == list(
        enumerate(["first", "second", "third", "last"])
    )
