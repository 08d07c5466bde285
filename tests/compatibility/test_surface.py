from importlib.metadata import version as version_of

import pytest

from tests.compatibility.database_sample import SAMPLES
from tests.compatibility.surface.records import recorded, releases, stack_options, take_surface
from tests.compatibility.surface.rules import breaks
from tests.upgrade.releases import COMMITS, Release


@pytest.fixture(scope="module")
def surface(make_module_stack):
    return take_surface(make_module_stack(**stack_options()))


@pytest.mark.parametrize("release", releases())
def test_nothing_that_a_program_for_a_release_relies_on_has_changed(surface, release):
    found = breaks(recorded(release), surface)
    assert not found, "\n".join(found)


@pytest.mark.slow
@pytest.mark.timeout(900)  # The first run on a machine installs the release.
@pytest.mark.parametrize("version", COMMITS)
def test_a_record_is_what_its_release_really_has(make_stack, version):
    release = Release(version)
    real = take_surface(make_stack(**stack_options(version), program=release.turnlane), release.python)
    record = recorded(version)
    # Later docs can name more of the codes that the release had.
    assert record == {name: real[name] for name in real if name in record or not name.startswith("code ")}


def test_this_version_has_a_record_and_a_stored_sample():
    assert version_of("turnlane") in releases()
    assert (SAMPLES / f"{version_of('turnlane')}.json.gz").exists()
