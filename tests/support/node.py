"""Node, with the packages that tests/front_ends/clients installs."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = ROOT / "tests/front_ends/clients/node_modules"


def require_node():
    if not (shutil.which("node") and MODULES.exists()):
        reason = "This needs Node 20 or later, and `npm install` in tests/front_ends/clients."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def copy_typescript_example(folder):
    require_node()
    left_out = shutil.ignore_patterns("node_modules", ".*")
    shutil.copytree(ROOT / "examples/typescript", folder, ignore=left_out, dirs_exist_ok=True)
    (folder / "node_modules").symlink_to(MODULES)
