"""`python -m bench [NAME...]`"""

import importlib
import os
import platform
import resource
import sys
from pathlib import Path

from bench import report

NAMES = ("engine", "daemon", "workers", "history", "can_run", "routing")


def _ticks() -> tuple[int, int]:
    """How long the CPUs have worked, and how long a virtual machine's host has kept them waiting."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return user + nice + system + irq + softirq, steal


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(NAMES)}.")
    # Grid Engine closes every possible descriptor before it starts a JSV, so the limit is part of the time.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line]
    cpu = models[0].partition(": ")[2] if models else platform.machine()
    print(f"{os.cpu_count()} cores of {cpu}, Python {platform.python_version()}, ulimit -n 1024")
    for name in sys.argv[1:] or NAMES:
        before = _ticks()
        importlib.import_module(f"bench.{name}").run()
        worked, stolen = (after - start for start, after in zip(before, _ticks(), strict=True))
        print(f"\nMeanwhile the host withheld {stolen / (worked + stolen):.0%} of the CPU time asked for.")
    print("\nGoals missed:", *report.missed or ["none"], sep="\n  ")


if __name__ == "__main__":
    main()
