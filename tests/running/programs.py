"""Outside programs that the tests run. As a script, fetches those that this machine lacks."""

import shutil
import subprocess

from turnlane.cli.embedded.programs import fetch, find_postgres, find_redis


def docker_compose():
    """Its `config` command needs no Docker engine."""
    if (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    ):
        return ["docker", "compose"]
    prefix = fetch("docker-compose", "docker-compose >=2.24", "PATH to a docker that has it").parent
    return [str(next(path for path in prefix.rglob("docker-compose") if path.is_file()))]


if __name__ == "__main__":
    print(find_postgres(), find_redis(), " ".join(docker_compose()), sep="\n")
