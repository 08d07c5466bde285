"""Earlier releases, each installed from git into an environment of its own. As a script, installs them."""

import io
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from filelock import FileLock

COMMITS = {
    "0.1.0": "e787fc0da88995f8b0f977bfac23ca337334af9c",
    "0.2.0": "cbf0f58bc9e09c56b7ebdb60ed576efcaaa0f728",
}

_CHECKOUT = Path(__file__).parents[2]
_CACHE = _CHECKOUT / ".release_cache"
_UV = shutil.which("uv", path=Path(sys.executable).parent)
# Compiles only what the roles import, which is a small part of what is installed.
_COMPILE = "import turnlane.cli.main, turnlane.web.app, turnlane.worker.main, turnlane.sdk"


class Release:
    def __init__(self, version):
        """Installs it, unless an earlier run has."""
        self.version = version
        commit = COMMITS[version]
        # The commit pins every dependency, so a finished environment never goes stale.
        folder = _CACHE / f"{version}-{commit[:7]}-{sys.implementation.cache_tag}"
        # -P keeps this checkout off its path. Unlike -I, it keeps the guard that refuses other hosts.
        self.python = [str(folder / "bin" / "python"), "-P"]
        self.turnlane = [*self.python, "-m", "turnlane.cli"]
        _CACHE.mkdir(exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not ((folder / "installed").exists() and Path(self.python[0]).exists()):
                self._install(commit, folder)
                (folder / "installed").touch()

    def _install(self, commit, folder):
        hint = f"Release {self.version} comes from git's history. In a shallow clone: git fetch --unshallow"
        archive = _run("git", "-C", _CHECKOUT, "archive", "--format=zip", commit, hint=hint)
        _run(sys.executable, "-m", "venv", "--clear", "--without-pip", folder)
        with tempfile.TemporaryDirectory() as name:
            source = Path(name)
            zipfile.ZipFile(io.BytesIO(archive)).extractall(source)
            project = tomllib.loads((source / "pyproject.toml").read_text(encoding="utf-8"))["project"]
            # 0.1.0 asks for an optional HTTP parser that needs a C compiler, and runs the same without it.
            needs = [need.replace("gunicorn[fast]", "gunicorn") for need in project["dependencies"]]
            self._add("--only-binary", ":all:", "--constraint", source / "constraints.txt", *needs)
            self._add("--no-deps", source)
        # -I also ignores PYTHONDONTWRITEBYTECODE.
        _run(self.python[0], "-I", "-c", _COMPILE)

    def _add(self, *wanted):
        target = ["--python", self.python[0]]
        # uv is much faster, but does not read pip's settings, such as a mirror or a certificate.
        if not _UV or subprocess.run([_UV, "pip", "install", "--quiet", *target, *wanted]).returncode:
            _run(sys.executable, "-m", "pip", *target, "install", "--no-compile", *wanted)


def _run(*command, hint=""):
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, f"{command} failed. {hint}\n{done.stderr.decode(errors='replace')}"
    return done.stdout


if __name__ == "__main__":
    for known in COMMITS:
        print(Release(known).python[0])
