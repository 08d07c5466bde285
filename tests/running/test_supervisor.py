import pytest

from turnlane.cli.embedded import supervisor as supervising
from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.orphans import OrphanGuard
from turnlane.core.errors import ConfigError, Unavailable


@pytest.fixture
def supervisor(tmp_path):
    with OrphanGuard(tmp_path) as guard, supervising.Supervisor(guard, drain_seconds=0) as supervisor:
        yield supervisor


def test_start_up_gives_up_on_a_process_that_keeps_exiting_however_slowly(supervisor, tmp_path, monkeypatch):
    monkeypatch.setattr(supervising, "_STEADY_SECONDS", 0)
    supervisor.keep_running(lambda: Child("web", ["sh", "-c", "echo no disk; exit 1"], tmp_path / "log"))
    with pytest.raises(Unavailable, match=r"(?s)web keeps exiting.*no disk"):
        supervisor.wait_until(lambda: False)


def test_a_crash_is_outlasted_and_a_mistake_in_the_settings_is_not(supervisor):
    statuses = iter([1, 1, 1, 2])
    supervisor.keep_running(lambda: Child("worker", ["sh", "-c", f"exit {next(statuses)}"]))
    with pytest.raises(ConfigError, match="worker cannot start"):
        supervisor.run_forever()
    assert list(statuses) == []
