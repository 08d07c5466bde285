"""A replay of 100,000 turns, and one of 10,000 against the same turns submitted one by one."""

import io
import re
from contextlib import redirect_stdout

from bench import replay
from bench.results import Target

# Each figure, and how its line of the output begins.
FIGURES = {
    "speed / single submits": "speed against one by one",
    "command's peak MB": "peak memory",
    "time for ten times the turns": "time for ten times",
    "longest wait of a live turn, s": "longest wait",
}
TARGETS = [
    Target("speed / single submits", "at least", 2),
    Target("command's peak MB", "under", 200),
    Target("longest wait of a live turn, s", "under", 1),
]


def measure(quick):
    with redirect_stdout(io.StringIO()) as output:
        replay.main(["--turns", "100" if quick else "100000"])
    text = output.getvalue()
    figures = {name: float(re.search(rf"{line}.*?: ([\d.]+)", text)[1]) for name, line in FIGURES.items()}
    return figures | {"notes": [" ".join(line.split()) for line in text.splitlines() if "turns/s" in line]}
