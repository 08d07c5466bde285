"""Real AG-UI servers as processes. Each has a scripted model, and with `own_tools` the shop's tools."""

import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.support.commands import clean_environment
from tests.support.node import copy_typescript_example
from tests.support.servers import free_port, listens
from turnlane.cli.embedded.child import Child

REMOTES = ["remote-pydantic-ai", "remote-node", "remote-strands"]
_TESTS = Path(__file__).parents[1]
_SERVERS = _TESTS / "remote/servers"


class RemoteAgent:
    def __init__(self, kind, model_url, *, own_tools=False):
        self._kind, self._port = kind.removeprefix("remote-").replace("-", "_"), free_port()
        self.url = f"http://127.0.0.1:{self._port}/"
        self._env = clean_environment() | {"PORT": str(self._port), "OWN_TOOLS": "yes" * own_tools}
        self._env |= {"MODEL_URL": model_url, "OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "stand-in"}
        self._env |= {"OTEL_SDK_DISABLED": "true", "AWS_EC2_METADATA_DISABLED": "true"}
        self.process = None

    def set_up(self, folder):
        """Its tools keep their ledger in `folder`, which has the contract's shop.py."""
        self._folder, own = folder, folder / self._kind
        own.mkdir()
        if self._kind == "node":
            copy_typescript_example(own)
            script = shutil.copy(_SERVERS / "by_node.mjs", own)
            self._command = ["node", "--import", own / "node_modules/tsx/dist/loader.mjs", script]
        else:
            script = shutil.copy(_SERVERS / f"by_{self._kind}.py", folder / f"serve_{self._kind}.py")
            self._command = [_strands_python() if self._kind == "strands" else sys.executable, script]
        self.start()

    def start(self):
        log = self._folder / f"{self._kind}.log"
        self.process = Child(self._kind, self._command, log, env=self._env, cwd=self._folder)

    def wait_until_ready(self):
        self.process.wait_until(lambda: listens(self._port))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            print(self.process.log()[-5000:])


def _strands_python():
    """Strands needs an older `mcp` than Turnlane's extra does."""
    home, uv = Path(sys.prefix, "strands"), [sys.executable, "-m", "uv", "--quiet"]
    with FileLock(home.with_suffix(".lock")):
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, home], check=True)
        wanted = ["--compile-bytecode", "--requirement", _SERVERS / "strands.txt"]
        subprocess.run([*uv, "pip", "install", "--python", home, *wanted], check=True)
    return home / "bin/python"
