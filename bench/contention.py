"""Submissions on a virtual machine whose host is busy. slow_wakeups.c imitates that, on every CPU."""

import contextlib
import ctypes
import os
import statistics
import subprocess
from collections.abc import Iterator

from bench.contenders import FULL, NONE, TWENTY, C, Contender, running_contenders
from bench.report import figure, section
from bench.submitting import HERE, submit_differing
from jsvd.doctor.wakeups import judge, measure
from tests.rig.common import open_directory, pin

_LONGEST_US = 2000
_PINNED = f"{TWENTY}, qmaster on one CPU"


@contextlib.contextmanager
def _slow_wakeups(percent: int) -> Iterator[None]:
    """Needs root and Linux 5.17. The kernel removes the program when this process ends, however it ends."""
    libbpf = ctypes.CDLL("libbpf.so.1")

    def pointer(name: str, *arguments: object) -> ctypes.c_void_p:
        function = getattr(libbpf, name)
        function.restype = ctypes.c_void_p
        result = ctypes.c_void_p(function(*arguments))
        assert result, f"{name} failed"
        return result

    with open_directory() as directory:
        source, compiled = HERE / "slow_wakeups.c", directory / "slow_wakeups.o"
        values = [f"-DPERCENT={percent}", f"-DLONGEST_US={_LONGEST_US}"]
        subprocess.run(
            ["clang", "-O2", "-g", "-target", "bpf", *values, "-c", source, "-o", compiled], check=True
        )
        loaded = pointer("bpf_object__open", bytes(compiled))
        assert libbpf.bpf_object__load(loaded) == 0, "the kernel refused the BPF program"
    link = pointer("bpf_program__attach", pointer("bpf_object__next_program", loaded, None))
    try:
        yield
    finally:
        libbpf.bpf_link__destroy(link)
        libbpf.bpf_object__close(loaded)


def _medians(every: dict[str, Contender]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in (*every, _PINNED)}
    cpus, cell = os.sched_getaffinity(0), every[TWENTY].cell
    for _ in range(8):
        for name, contender in every.items():
            times[name] += submit_differing(contender.cell, 4 if name == C else 20)
        pin(cell.pid, {max(cpus)})
        times[_PINNED] += submit_differing(cell, 20)
        pin(cell.pid, cpus)
    return {name: statistics.median(values) for name, values in times.items()}


def run() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    with running_contenders([NONE, C, FULL, TWENTY]) as every:
        for percent in (0, 15, 33):
            with _slow_wakeups(percent):
                times, turns = _medians(every), measure(cpus[-1], cpus[0])
            section(f"Server JSV, jobs that all differ; {percent}% of wake-ups wait up to {_LONGEST_US} µs")
            for name, taken in times.items():
                figure(name, taken, "ms")
            for name in (TWENTY, _PINNED):
                goal = 4 if percent == 33 else None
                figure(f"{name}: faster than {C}", times[C] / times[name], "times", at_least=goal)
            figure("doctor: a turn between two CPUs", turns.between_cpus * 1e6, "µs")
            figure("doctor: a turn on one CPU", turns.on_one_cpu * 1e6, "µs")
            figure("doctor: warnings", len(list(judge(turns, 0, 0))), "")
