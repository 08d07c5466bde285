import pytest

from tests.support.messaging import Customer


@pytest.fixture
def customer(channel_stack):
    """Makes a new person on the named channel."""
    made = []

    def make(channel, **options):
        made.append(Customer(channel_stack, channel, **options))
        return made[-1]

    yield make
    for each in made:
        each.http.close()


@pytest.fixture(params=["telegram", "whatsapp", "slack"])
def kind(request):
    return request.param


@pytest.fixture
def ana(customer, kind):
    return customer(kind)
