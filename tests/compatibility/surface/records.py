"""Taking a whole surface, and the files in surfaces/ that hold each release's."""

import json
import subprocess
import sys
from pathlib import Path

from tests.compatibility import shop
from tests.compatibility.surface.schemas import describe_routes
from tests.compatibility.surface.served import describe_served
from tests.support.api import FILES, config, ok, unique
from tests.support.receiver import ALLOW_LOOPBACK

RECORDS = Path(__file__).parents[1] / "surfaces"

_DESCRIBE_PACKAGE = f"""
import json, sys
sys.path.append({str(Path(__file__).parents[3])!r})
from tests.compatibility.surface.package import describe_package
print(json.dumps(dict(describe_package(sys.argv[1:]))))
"""


def stack_options(release=None):
    agents = (config(), FILES) if release == "0.1.0" else (shop.CONFIG, shop.FILES)
    return {"config": agents[0], "files": agents[1], "env": ALLOW_LOOPBACK}


def take_surface(stack, python=(sys.executable,)):
    """`python` is the command of an interpreter that has the stack's release installed."""
    surface = dict(describe_routes(ok(stack.http.get("/openapi.json"))))
    surface.update(describe_served(stack, unique("surface")))
    codes = {facts["fixed"].get("code", "") for name, facts in surface.items() if name.startswith("error ")}
    codes |= {name[5:] for release in releases() for name in recorded(release) if name.startswith("code ")}
    done = subprocess.run(
        [*python, "-c", _DESCRIBE_PACKAGE, *codes], env=stack.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return surface | json.loads(done.stdout)


def releases():
    return sorted(file.stem for file in RECORDS.glob("*.txt"))


def recorded(release):
    lines = (RECORDS / f"{release}.txt").read_text(encoding="utf-8").splitlines()
    return {name: json.loads(facts) for name, facts in (line.split("\t") for line in lines)}


def record(release, surface):
    with (RECORDS / f"{release}.txt").open("x", encoding="utf-8") as file:
        file.writelines(f"{name}\t{json.dumps(surface[name], sort_keys=True)}\n" for name in sorted(surface))
