import pytest

from tests.support.common_stack import WEBHOOK_SECRET
from tests.support.receiver import Receiver


@pytest.fixture
def webhook_secret():
    return WEBHOOK_SECRET


@pytest.fixture
def receiver(webhook_secret):
    with Receiver(webhook_secret) as started:
        yield started
