"""Records a release's surface: python -m tests.compatibility.surface VERSION

It is taken from the release's commit, or from this checkout if that has the version and no commit is listed yet.
"""

import sys
from importlib.metadata import version

from tests.compatibility.surface.records import record, stack_options, take_surface
from tests.support.stack import TURNLANE, Stack
from tests.upgrade.releases import COMMITS, Release

known = sorted({*COMMITS, version("turnlane")})
if len(sys.argv) != 2 or (name := sys.argv[1]) not in known:
    sys.exit(f"Name a release: {', '.join(known)}")
release = Release(name) if name in COMMITS else None
with Stack(**stack_options(name), program=release.turnlane if release else TURNLANE) as stack:
    record(name, take_surface(stack, release.python if release else [sys.executable]))
