"""The results as Markdown."""

import os
import platform
import statistics
import time
from pathlib import Path

import psutil

from bench.comparing import Ratio


def report(workloads, results, quick):
    parts = [machine(results)]
    if quick:
        parts.append("**A quick run: the sizes are tiny, so the figures and verdicts mean nothing.**")
    for name, workload in workloads.items():
        if samples := results.samples.get(name):
            parts += [f"### {name}", workload.__doc__.splitlines()[0]]
            parts += alone(samples[None]) if None in samples else compared(samples)
    verdicts = [
        [name, *verdict(target, results.samples.get(name, {}))]
        for name, workload in workloads.items()
        for target in workload.TARGETS
    ]
    parts += ["### Targets", table(["workload", "figure", "target", "measured", "verdict"], verdicts)]
    if results.failures:
        parts += ["### Failures", "\n".join(f"- {failure}" for failure in results.failures)]
    return "\n\n".join(parts)


def figures_of(sample):
    return [figure for figure in sample if figure not in ("cpu", "notes")]


def alone(repeats):
    rows = [[figure, spread([sample[figure] for sample in repeats])] for figure in figures_of(repeats[0])]
    yield table(["figure", "median (range)"], [*rows, ["runs", len(repeats)]])
    if "cpu" in repeats[0]:
        yield f"CPU ms a turn: {cpu_of(repeats)}."
    if notes := dict.fromkeys(note for sample in repeats for note in sample.get("notes", ())):
        yield "\n".join(f"- {note}" for note in notes)


def compared(samples):
    rows, used = [], []
    for peer, rounds in samples.items():
        pairs = {name: [[it[name] for it in pair] for pair in rounds] for name in figures_of(rounds[0][0])}
        if "cpu" in rounds[0][0]:
            pairs["CPU ms a turn"] = [[system_cpu(it["cpu"]) for it in pair] for pair in rounds]
            used.append([peer, *map(cpu_of, zip(*rounds, strict=True))])
        for figure, values in pairs.items():
            medians = (number(statistics.median(side)) for side in zip(*values, strict=True))
            rows.append([peer, figure, *medians, shown(Ratio.of(values)), len(rounds)])
    yield table(["peer", "figure", "Turnlane's median", "the peer's", "ratio (95% interval)", "rounds"], rows)
    if used:
        yield table(["peer", "Turnlane's CPU ms a turn", "the peer's"], used)


def system_cpu(cpu):
    # A quick round can end before the kernel has counted one tick.
    return max(sum(cpu.values()) - cpu["load generator"], 0.001)


def cpu_of(repeats):
    means = {name: statistics.fmean(it["cpu"][name] for it in repeats) for name in repeats[0]["cpu"]}
    return ", ".join(f"{name} {number(value)}" for name, value in means.items())


def verdict(target, samples):
    unit = "x" if target.peer else ""
    wanted = f"{target.bound} {target.limit:g}{unit} {target.peer or ''}".strip()
    value = target.measured(samples)
    if value is None:
        return target.figure, wanted, "", "not measured"
    return target.figure, wanted, shown(value), "met" if target.is_met_by(value) else "**missed**"


def shown(value):
    return "{:.2f}x ({:.2f} to {:.2f})".format(*value) if isinstance(value, Ratio) else number(value)


def spread(values):
    median = number(statistics.median(values))
    return f"{median} ({number(min(values))} to {number(max(values))})" if len(values) > 1 else median


def number(value):
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine(results):
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    cores = len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count()
    return (
        f"{cores} cores of {models[0] if models else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()} {platform.release()}, "
        f"Python {platform.python_version()}. Load average at the start: {results.load_before:.1f}. "
        f"The run took {time.monotonic() - results.began:.0f} s."
    )
