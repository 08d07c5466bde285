"""Finds the servers' programs on this machine, or else fetches conda-forge's build, once."""

import asyncio
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from turnlane.cli.embedded.folders import cache_folder
from turnlane.core.errors import Unavailable

OLDEST_POSTGRES = 15
FETCHED_POSTGRES = 17
OLDEST_REDIS = 7

# Debian, Red Hat and Homebrew keep PostgreSQL's programs off PATH.
POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)


def postgres_account() -> dict[str, Any]:
    """Options for `subprocess` that run a program as someone PostgreSQL accepts: anyone but root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def find_postgres(major: int | None = None) -> Path:
    """The folder of `postgres` and `initdb`. Existing data needs the `major` version that wrote it."""
    for program in _installed("postgres", POSTGRES_FOLDERS):
        found = _major_version(program, postgres_account())
        if (found == major if major else found >= OLDEST_POSTGRES) and program.with_name("initdb").exists():
            return program.parent
    major = major or FETCHED_POSTGRES
    return fetch(f"postgresql-{major}", f"postgresql {major}.*", "TURNLANE_DATABASE_URL")


def find_redis() -> Path:
    for name in ("redis-server", "valkey-server"):
        for program in _installed(name):
            if _major_version(program, {}) >= OLDEST_REDIS:
                return program
    return fetch("redis", f"redis-server >={OLDEST_REDIS}", "TURNLANE_REDIS_URL") / "redis-server"


def _installed(name: str, patterns: tuple[str, ...] = ()) -> Iterator[Path]:
    if on_path := shutil.which(name):
        yield Path(on_path).resolve()
    for pattern in patterns:
        yield from sorted(Path("/").glob(f"{pattern}/{name}"), reverse=True)


def _major_version(program: Path, account: dict[str, Any]) -> int:
    """The program's major version, or 0 if this account cannot run it."""
    try:
        run = subprocess.run([program, "--version"], capture_output=True, cwd="/", timeout=30, **account)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    version = re.search(rb"(?:\) |v=)(\d+)", run.stdout)
    return int(version[1]) if version else 0


def fetch(name: str, spec: str, setting: str) -> Path:
    """The `bin` folder of conda-forge's `spec`. `setting` is the variable that makes it unnecessary."""
    usual_mask = os.umask(0o022)  # Under a stricter one, PostgreSQL's account could not run its programs.
    try:
        prefix = cache_folder() / name
        complete = prefix / ".complete"
        with FileLock(prefix.with_name("fetch.lock")):
            if not complete.exists():
                print(f"Fetching {name} from conda-forge into {prefix}. This happens once.", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                try:
                    asyncio.run(_install(spec, prefix))
                except Exception as error:  # py-rattler's errors share no narrower base.
                    raise Unavailable(
                        f"Cannot fetch {name} from conda-forge: {error}\n"
                        f"Check the network, install {name} yourself, or set {setting}."
                    ) from None
                complete.touch()
        return prefix / "bin"
    finally:
        os.umask(usual_mask)


async def _install(spec: str, prefix: Path) -> None:
    import rattler

    downloads = prefix.with_name("downloads")
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
