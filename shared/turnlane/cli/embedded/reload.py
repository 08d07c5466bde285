"""`up --reload`: restarts web and workers when the agents file or its code changes."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from watchfiles import watch

from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.supervisor import Supervisor

log = logging.getLogger(__name__)

# An import statement, or the module in an agents file's "module:function".
_NAMES_MODULES = re.compile(r"""^\s*(?:from|import)\s(?:\([^)]*\)|.)*|["'][\w.]+:(?=\w)""", re.MULTILINE)
_NOT_OWN_CODE = re.compile(r"\..*|site-packages|node_modules")


def watch_agents(config: Path) -> Iterator[bool]:
    """Yields a few times a second whether `config` or its code has changed."""
    logging.getLogger("watchfiles").setLevel(logging.ERROR)  # It would log each of PostgreSQL's writes.
    # No filter: a batch that is filtered away is not yielded, which would stall the supervisor.
    paced = partial(watch, watch_filter=None, debounce=400, rust_timeout=200, yield_on_timeout=True)
    while True:
        with suppress(RuntimeError):  # A new file whose name is not UTF-8 ends a watch.
            for batch in paced(config.parent, ignore_permission_denied=True):
                yield _affects(config, {Path(path) for _, path in batch})
        yield False


def reload_forever(supervisor: Supervisor, changes: Iterator[bool], check: Callable[[], Child]) -> None:
    supervisor.outlasts_config_mistakes = True
    checking = None
    for changed in changes:
        supervisor.step(0)
        if changed:
            if checking:
                checking.kill()
            checking = supervisor.run_once(check)
        elif checking and not checking.alive:
            if checking.exit_code:
                log.error("Not reloading. Fix the error above, and save again.")
            else:
                log.warning("The agents changed. Restarting web and workers.")
                supervisor.restart_roles()
            checking = None


def _affects(config: Path, changed: set[Path]) -> bool:
    """Whether any of the changed files is the agents file or its code.

    A Python file counts only if it is imported: a tool that wrote one would restart its own turn.
    """
    if config in changed or not any(path.suffix == ".py" for path in changed):
        return config in changed
    unread = {path for path in changed if not path.exists()}  # Deleted, so the walk will not find them.
    for parent, folders, files in os.walk(config.parent):
        folders[:] = [name for name in folders if not _NOT_OWN_CODE.fullmatch(name)]
        unread.update(Path(parent, name) for name in files)
    # Imports are followed by name in the text, which works on broken code and inside functions too.
    reached = {config}
    while reached and not reached & changed:
        text = ""
        for path in reached:
            with suppress(OSError):
                text += path.read_text("utf-8-sig", "replace") + "\n"
        names = set(re.findall(r"\w+", " ".join(_NAMES_MODULES.findall(text))))
        reached = {path for path in unread if path.suffix == ".py" and _module_name(path) in names}
        unread -= reached
    return bool(reached)


def _module_name(path: Path) -> str:
    return path.parent.name if path.stem == "__init__" else path.stem
