"""Measure Turnlane against its targets and its peers. Prints Markdown; see docs/benchmarks.md."""

import argparse
import importlib
import resource
import sys
from functools import partial

from bench.comparing import ROUNDS, alternate
from bench.report import report
from bench.results import Results
from bench.systems import turnlane
from bench.systems.known import PEERS, is_available

# Compared workloads are given a running system. The others start the installation that they need.
COMPARED = ("throughput", "tools", "latency", "long_session", "graph")
ALONE = (
    *("capacity", "streams", "stored", "pending", "idle", "failover", "scale_out"),
    *("fairness", "neighbours", "computing", "waiters", "window", "replay", "usage", "search", "inbox"),
    *("scenarios", "upgrade", "webhooks", "photos", "remote", "soak"),
)


def parse_arguments():
    known = (*COMPARED, *ALONE)
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(known)} (default: all)")
    parser.add_argument("--repeats", type=int, help=f"default: {ROUNDS} rounds against a peer, else mostly 1")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it all runs")
    parser.add_argument("--peers", help=f"of {','.join(PEERS)} (default: those installed)")
    parser.add_argument("--baseline", metavar="PYTHON", help="compare with the Turnlane that this Python has")
    arguments = parser.parse_args()
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be 1 or more.")
    names = [name.replace("-", "_") for name in arguments.workloads] or known
    for name in set(names) - set(known):
        parser.error(f"there is no workload {name}. Choose from {', '.join(known)}.")
    arguments.workloads = [name for name in known if name in names]
    installed = [] if arguments.baseline else [name for name in PEERS if is_available(name)]
    names = arguments.peers.split(",") if arguments.peers else installed
    for name in names:
        if name not in PEERS:
            parser.error(f"there is no peer {name}. Choose from {', '.join(PEERS)}.")
        if not is_available(name):
            parser.error(f"{name} is not installed. Run: python -m bench.install_peers {name}")
    arguments.peers = {name: PEERS[name] for name in names}
    if arguments.baseline:
        program = [arguments.baseline, "-m", "turnlane.cli"]
        arguments.peers["baseline"] = partial(turnlane.start_with_model, program=program)
    return arguments


def run_compared(results, workloads, peers, rounds, quick):
    """One peer at a time, since even an idle one takes some of the machine."""
    for peer, start in peers.items():
        wanted = {name: it for name, it in workloads.items() if peer in it.PEERS}
        if not wanted:
            continue
        agents = "".join(getattr(it, "AGENTS", "") for it in wanted.values())
        start_theirs = partial(start, agents) if peer == "baseline" else start
        with (
            results.guard("start or stop", peer),
            turnlane.start_with_model(agents) as ours,
            start_theirs() as theirs,
        ):
            for name, workload in wanted.items():
                results.take(name, peer, alternate, workload, (ours, theirs), rounds, quick)


def main():
    arguments = parse_arguments()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(8192, hard)), hard))
    workloads = {name: importlib.import_module(f"bench.workloads.{name}") for name in arguments.workloads}
    compared = {name: workloads[name] for name in COMPARED if name in workloads}
    alone = [name for name in ALONE if name in workloads]
    rounds = arguments.repeats or (2 if arguments.quick else ROUNDS)
    results = Results()
    try:
        run_compared(results, compared, arguments.peers, rounds, arguments.quick)
        for name in alone:
            usual = 1 if arguments.quick else getattr(workloads[name], "REPEATS", 1)
            for _ in range(arguments.repeats or usual):
                results.take(name, None, workloads[name].measure, arguments.quick)
    except KeyboardInterrupt:
        results.failures.append("The run was interrupted.")
    print(report(workloads, results, arguments.quick))
    return int(bool(results.failures))


if __name__ == "__main__":
    sys.exit(main())
