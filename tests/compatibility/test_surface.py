from tests.compatibility.surface import recorded, surface


def test_nothing_public_has_been_removed(stack):
    assert sorted(recorded() - surface(stack)) == []


def test_everything_public_is_recorded(stack):
    assert sorted(surface(stack) - recorded()) == [], "Run: python -m tests.compatibility.surface"
