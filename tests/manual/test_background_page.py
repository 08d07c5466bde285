import uuid

from tests.manual.test_manual import blocks
from turnlane.sdk import Client


def test_the_examples_of_events_and_schedules_work(stack):
    event, schedules, _ = blocks("docs/background.md", "python")
    with Client(stack.url, stack.key, scope=uuid.uuid4().hex) as client:
        client.chat("ana", "Hello", agent="rules-en")
        exec(event + schedules, {"client": client})
        assert [schedule.event for schedule in client.schedules.list("ana")] == ["Ask whether the bike came."]
