"""The results as Markdown."""

import os
import platform
import statistics
import time
from pathlib import Path

import psutil

from bench.systems.known import SYSTEMS


def report(workloads, results, quick):
    parts = [machine(results)]
    if quick:
        parts.append("**A quick run: the sizes are tiny, so the figures and verdicts mean nothing.**")
    for name, workload in workloads.items():
        if samples := results.samples.get(name):
            parts += section(name, workload, {key: samples[key] for key in SYSTEMS if key in samples})
    verdicts = [
        [name, *verdict(target, results.samples.get(name, {}))]
        for name, workload in workloads.items()
        for target in workload.TARGETS
    ]
    parts += ["### Targets", table(["workload", "figure", "target", "measured", "verdict"], verdicts)]
    if results.failures:
        parts += ["### Failures", "\n".join(f"- {failure}" for failure in results.failures)]
    return "\n\n".join(parts)


def section(name, workload, samples):
    yield f"### {name}"
    yield workload.__doc__.splitlines()[0]
    every = [sample for repeats in samples.values() for sample in repeats]
    figures = [figure for figure in every[0] if figure not in ("cpu", "notes")]
    rows = [
        [figure, *(spread([sample[figure] for sample in repeats]) for repeats in samples.values())]
        for figure in figures
    ]
    yield table(["median (range)", *samples], [*rows, ["runs", *map(len, samples.values())]])
    if "cpu" in every[0]:
        rows = [[system, *cpu_cells(repeats)] for system, repeats in samples.items()]
        yield table(["CPU ms a turn", "system", "by process", "load generator"], rows)
    if notes := dict.fromkeys(note for sample in every for note in sample.get("notes", ())):
        yield "\n".join(f"- {note}" for note in notes)


def cpu_cells(repeats):
    medians = {name: statistics.median(it["cpu"][name] for it in repeats) for name in repeats[0]["cpu"]}
    load = medians.pop("load generator")
    parts = ", ".join(f"{name} {number(value)}" for name, value in medians.items())
    return number(sum(medians.values())), parts, number(load)


def verdict(target, samples):
    unit = "x" if target.peer else ""
    wanted = f"{target.bound} {target.limit:g}{unit} {target.peer or ''}".strip()
    value = target.measured(samples)
    if value is None:
        return target.figure, wanted, "", "not measured"
    return target.figure, wanted, number(value) + unit, "met" if target.is_met_by(value) else "**missed**"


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
