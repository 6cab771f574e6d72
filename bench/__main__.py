"""Runs the benchmarks. docs/performance.md describes the method."""

import argparse
import importlib
import os
import platform
import resource
from pathlib import Path

from bench import report

NAMES = (
    "engine",
    "daemon",
    "workers",
    "history",
    "questions",
    "can_run",
    "routing",
    "scan",
    "bounded",
    "includes",
    "compare",
    "past",
    "usage",
)
ON_REQUEST = ("contention",)  # it slows the whole machine down


def _ticks() -> tuple[int, int]:
    """How long the CPUs have worked, and how long a virtual machine's host has kept them waiting."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return user + nice + system + irq + softirq, steal


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    known = f"{', '.join(NAMES)}, which run by default, and {', '.join(ON_REQUEST)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=known)
    engine = parser.add_argument_group("options of the engine benchmark")
    engine.add_argument(
        "--compare-with",
        type=Path,
        metavar="DIR",
        help="also measure the jsvd and jsvshim in DIR, such as another virtual environment's bin",
    )
    engine.add_argument(
        "--server-only", action="store_true", help="measure only the server JSV with one submitter"
    )
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - {*NAMES, *ON_REQUEST}:
        parser.error(f"There is no benchmark {', '.join(unknown)}. There are: {known}.")
    arguments.names = arguments.names or NAMES
    if (arguments.compare_with or arguments.server_only) and "engine" not in arguments.names:
        parser.error("--compare-with and --server-only apply only to the engine benchmark: add `engine`.")
    if arguments.compare_with:
        arguments.compare_with = arguments.compare_with.absolute()
        for program in (arguments.compare_with / "jsvd", arguments.compare_with / "jsvshim"):
            if not program.is_file():
                parser.error(f"There is no program {program}. Name the bin directory of an installation.")
    return arguments


def main() -> None:
    arguments = _arguments()
    options = {"engine": {"other": arguments.compare_with, "server_only": arguments.server_only}}
    # Grid Engine closes every possible descriptor before it starts a JSV, so the limit is part of the time.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line]
    cpu = models[0].partition(": ")[2] if models else platform.machine()
    print(f"{os.cpu_count()} cores of {cpu}, Python {platform.python_version()}, ulimit -n 1024")
    for name in arguments.names:
        before = _ticks()
        importlib.import_module(f"bench.{name}").run(**options.get(name, {}))
        worked, stolen = (after - start for start, after in zip(before, _ticks(), strict=True))
        print(f"\nCPU time that a virtual machine's host took away (steal): {stolen / (worked + stolen):.0%}")
    print("\nGoals missed:", *report.missed or ["none"], sep="\n  ")


if __name__ == "__main__":
    main()
