"""Running the `turnlane` command."""

import os
import subprocess
import sys

TURNLANE = [sys.executable, "-m", "turnlane.cli"]


def clean_environment():
    """Ours, without settings that would point a test at someone's real installation."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TURNLANE_", "OTEL_"))}
    # Container images often set this, and each of hundreds of processes would then compile Turnlane again.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    return env


def run_turnlane(*args, env, cwd, program=TURNLANE, input=None, check=True, timeout=120):
    """Returns a `CompletedProcess` with text output."""
    done = subprocess.run(
        [*program, *map(str, args)],
        env=env,
        cwd=cwd,
        input=input or "",
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )
    assert not check or done.returncode == 0, f"turnlane {args} exited {done.returncode}:\n{done.stderr}"
    return done
