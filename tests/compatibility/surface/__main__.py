"""Records a release's surface, from its commit: python -m tests.compatibility.surface VERSION"""

import sys

from tests.compatibility.surface.records import STACK_OPTIONS, record, take_surface
from tests.support.stack import Stack
from tests.upgrade.releases import COMMITS, Release

if len(sys.argv) != 2 or sys.argv[1] not in COMMITS:
    sys.exit(f"Name a release of tests/upgrade/releases.py: {', '.join(COMMITS)}")
release = Release(sys.argv[1])
with Stack(**STACK_OPTIONS, program=release.turnlane) as stack:
    record(release.version, take_surface(stack, release.python))
