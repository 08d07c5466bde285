"""Runs an example's Flask application as its own instructions say."""

import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import listens
from turnlane.cli.embedded.child import Child

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def flask_app(stack, path, port, **env):
    command = [sys.executable, "-m", "flask", "--app", str(path), "run", "--port", str(port)]
    env = stack.env | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"} | env
    app = Child(path.stem, command, stack.folder / f"{path.stem}.log", env=env, cwd=stack.folder)
    try:
        app.wait_until(lambda: listens(port))
        yield app
    finally:
        app.kill()
        print(app.log()[-5000:])
