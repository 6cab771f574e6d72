"""doctor's check of how long a CPU takes to wake. `make bench ARGS=contention` shows it on slow ones."""

import os
import re
import shlex
from types import SimpleNamespace

import pytest

from jsvd.cluster.cell import Cell
from jsvd.doctor import wakeups
from jsvd.doctor.wakeups import Turns, check_wakeups, judge, measure
from tests.rig.cell import running_cell


@pytest.mark.parametrize(
    ("turns", "warned"),
    [
        pytest.param(Turns(20e-6, 3e-6, 0.8), False, id="a quiet machine"),
        pytest.param(Turns(600e-6, 5e-6, 0.95), True, id="a busy host"),
        pytest.param(Turns(600e-6, 400e-6, 0.95), False, id="one CPU is as slow"),
        pytest.param(Turns(300e-6, 9e-6, 0.5), False, id="other work on one of the CPUs"),
        pytest.param(Turns(19e-3, 10e-6, 0), False, id="other work on both"),
    ],
)
def test_it_warns_only_where_idle_cpus_wake_slowly(turns, warned):
    assert bool(list(judge(turns, 1, 0))) == warned


def test_the_idle_share_is_that_of_the_two_cpus_during_the_turns_between_them(monkeypatch, tmp_path):
    seconds, ticks = 0, os.sysconf("SC_CLK_TCK")

    def sample(echo, cpu):
        """A second passes. CPU 1 is idle or waits for a disk, CPU 2 is busy half the time, and 10 always."""
        nonlocal seconds
        seconds += 1
        half = seconds * ticks // 2
        rows = {"cpu": (7, 7), "cpu1": (half, half), "cpu2": (half, 0), "cpu10": (0, 0)}
        text = "".join(f"{name} {half} 0 0 {idle} {disk} 0\n" for name, (idle, disk) in rows.items())
        (tmp_path / "stat").write_text(f"{text}ctxt 5\n")
        return {1: 5e-6, 2: 600e-6}[cpu]

    sample(None, 1)
    monkeypatch.setattr(wakeups, "_sample", sample)
    monkeypatch.setattr(wakeups, "_CPU_TIMES", tmp_path / "stat")
    monkeypatch.setattr(wakeups, "time", SimpleNamespace(perf_counter=lambda: seconds))
    monkeypatch.setattr(os, "sched_setaffinity", lambda pid, cpus: None)
    assert measure(1, 2) == (600e-6, 5e-6, 0.75)


def test_measuring_leaves_the_process_on_all_its_cpus():
    allowed = os.sched_getaffinity(0)
    turns = measure(min(allowed), max(allowed))
    assert turns.between_cpus > 0 and turns.on_one_cpu > 0
    assert os.sched_getaffinity(0) == allowed


def test_the_fix_pins_this_cells_qmaster_and_ends_the_warning(monkeypatch):
    monkeypatch.setattr(wakeups, "measure", lambda here, there: Turns(600e-6, 5e-6, 0.95))
    with running_cell() as real:
        cell = Cell(root=str(real.root), cell="default", port=real.port)
        with monkeypatch.context() as patch:  # one more CPU, since this machine may have only one
            patch.setattr(os, "sched_getaffinity", lambda pid, real=os.sched_getaffinity: {-1, *real(pid)})
            (finding,) = check_wakeups(cell)
        assert "600 µs on another CPU, and 5 µs on the same one" in finding.text
        real.must(*shlex.split(re.search("taskset[^`]*", finding.fix)[0]))
        assert {len(os.sched_getaffinity(int(one))) for one in os.listdir(f"/proc/{real.pid}/task")} == {1}
        assert list(check_wakeups(cell)) == []

        # As on a shadow host, where the spool directory's process id belongs to another program.
        pid_file, pid = real.root / "qmaster/qmaster.pid", real.pid
        pid_file.write_text(f"{os.getpid()}\n")
        try:
            assert list(check_wakeups(cell)) == []
        finally:
            pid_file.write_text(f"{pid}\n")
