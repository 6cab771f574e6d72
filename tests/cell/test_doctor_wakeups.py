"""doctor's check of how long a CPU takes to wake. `make bench ARGS=contention` shows it on slow ones."""

import os
import re
import shlex

import pytest

from jsvd.cluster.cell import Cell
from jsvd.doctor import wakeups
from jsvd.doctor.wakeups import Turns, check_wakeups, judge, measure
from tests.rig.cell import running_cell


@pytest.mark.parametrize(
    ("between_cpus", "on_one_cpu", "warned"),
    [(20e-6, 3e-6, False), (600e-6, 5e-6, True), (600e-6, 400e-6, False)],
    ids=["a quiet machine", "a busy host", "a machine that is busy itself"],
)
def test_it_warns_only_where_one_cpu_would_be_much_faster(between_cpus, on_one_cpu, warned):
    assert bool(list(judge(Turns(between_cpus, on_one_cpu), 1, 0))) == warned


def test_measuring_leaves_the_process_on_all_its_cpus():
    allowed = os.sched_getaffinity(0)
    assert min(measure(min(allowed), max(allowed))) > 0
    assert os.sched_getaffinity(0) == allowed


def test_the_fix_pins_this_cells_qmaster_and_ends_the_warning(monkeypatch):
    monkeypatch.setattr(wakeups, "measure", lambda here, there: Turns(600e-6, 5e-6))
    with running_cell() as real:
        cell = Cell(root=str(real.root), cell="default", port=real.port)
        (finding,) = check_wakeups(cell)
        assert "600 µs on another CPU, and 5 µs on the same one" in finding.text
        real.must(*shlex.split(re.search("taskset[^,]*", finding.fix)[0]))
        assert {len(os.sched_getaffinity(int(one))) for one in os.listdir(f"/proc/{real.pid}/task")} == {1}
        assert list(check_wakeups(cell)) == []

        # As on a shadow host, where the spool directory's process id belongs to another program.
        pid_file, pid = real.root / "qmaster/qmaster.pid", real.pid
        pid_file.write_text(f"{os.getpid()}\n")
        try:
            assert list(check_wakeups(cell)) == []
        finally:
            pid_file.write_text(f"{pid}\n")
