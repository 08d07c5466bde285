"""Measure Turnlane against its targets and its peers. Prints Markdown; see docs/benchmarks.md."""

import argparse
import importlib
import resource
import sys

from bench.report import report
from bench.results import Results
from bench.systems.known import SYSTEMS, is_available

# Compared workloads are given a running system. The others start the installation that they need.
COMPARED = ("throughput", "latency", "long_session")
ALONE = (
    *("capacity", "streams", "stored", "pending", "idle", "failover", "scale_out"),
    *("fairness", "neighbours", "computing", "waiters", "window", "replay", "usage", "search"),
)
COMPARED_REPEATS = 3


def parse_arguments():
    known = (*COMPARED, *ALONE)
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(known)} (default: all)")
    parser.add_argument(
        "--repeats", type=int, help=f"default: {COMPARED_REPEATS} against peers, else mostly 1"
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it all runs")
    parser.add_argument("--systems", help=f"of {','.join(SYSTEMS)} (default: those installed)")
    arguments = parser.parse_args()
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be 1 or more.")
    names = [name.replace("-", "_") for name in arguments.workloads] or known
    for name in set(names) - set(known):
        parser.error(f"there is no workload {name}. Choose from {', '.join(known)}.")
    arguments.workloads = [name for name in known if name in names]
    installed = [name for name in SYSTEMS if is_available(name)]
    arguments.systems = arguments.systems.split(",") if arguments.systems else installed
    for name in arguments.systems:
        if name not in SYSTEMS:
            parser.error(f"there is no system {name}. Choose from {', '.join(SYSTEMS)}.")
        if name not in installed:
            parser.error(f"{name} is not installed. Run: python -m bench.install_peers {name}")
    return arguments


def run_compared(results, workloads, systems, repeats, quick):
    for repeat in range(repeats):
        # Rotated, so that a machine that slows down does not always cost the same system.
        first = repeat % len(systems)
        for name in systems[first:] + systems[:first]:
            wanted = {key: it for key, it in workloads.items() if name in getattr(it, "SYSTEMS", SYSTEMS)}
            if not wanted:
                continue
            with results.guard("start or stop", name), SYSTEMS[name]() as system:
                for key, workload in wanted.items():
                    results.take(key, name, workload.measure, system, quick)


def main():
    arguments = parse_arguments()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(8192, hard)), hard))
    workloads = {name: importlib.import_module(f"bench.workloads.{name}") for name in arguments.workloads}
    compared = {name: workloads[name] for name in COMPARED if name in workloads}
    alone = [name for name in ALONE if name in workloads and "turnlane" in arguments.systems]
    repeats = arguments.repeats or (1 if arguments.quick else COMPARED_REPEATS)
    results = Results()
    try:
        run_compared(results, compared, arguments.systems, repeats, arguments.quick)
        for name in alone:
            usual = 1 if arguments.quick else getattr(workloads[name], "REPEATS", 1)
            for _ in range(arguments.repeats or usual):
                results.take(name, "turnlane", workloads[name].measure, arguments.quick)
    except KeyboardInterrupt:
        results.failures.append("The run was interrupted.")
    print(report(workloads, results, arguments.quick))
    return int(bool(results.failures))


if __name__ == "__main__":
    sys.exit(main())
