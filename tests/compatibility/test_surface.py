import pytest

from tests.compatibility.surface.records import STACK_OPTIONS, recorded, releases, take_surface
from tests.compatibility.surface.rules import breaks
from tests.upgrade.releases import Release


@pytest.fixture(scope="module")
def surface(stack):
    return take_surface(stack)


@pytest.mark.parametrize("release", releases())
def test_nothing_that_a_program_for_a_release_relies_on_has_changed(surface, release):
    found = breaks(recorded(release), surface)
    assert not found, "\n".join(found)


@pytest.mark.slow
@pytest.mark.timeout(900)  # The first run on a machine installs the release.
@pytest.mark.parametrize("version", releases())
def test_a_record_is_what_its_release_really_has(make_stack, version):
    release = Release(version)
    real = take_surface(make_stack(**STACK_OPTIONS, program=release.turnlane), release.python)
    record = recorded(version)
    # Later docs can name more of the codes that the release had.
    assert record == {name: real[name] for name in real if name in record or not name.startswith("code ")}
