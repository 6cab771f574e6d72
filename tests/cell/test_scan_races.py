"""What happens to one job while jsvd is busy holding or releasing another, on a real cell."""

import time

import pytest

from jsvd.cluster.cell import Cell
from jsvd.cluster.read import read_snapshot
from jsvd.queued import qstat
from jsvd.queued.holds import Holds
from jsvd.queued.scan import scan
from tests.rig.cell import running_cell
from tests.rig.common import wait_for
from tests.rig.policy import policy_of
from tests.rig.scans import DAY_AT_MOST, held


@pytest.fixture
def cell(monkeypatch):
    with running_cell() as cell:
        for name, value in cell.env.items():
            monkeypatch.setenv(name, value)
        yield cell


def long_job(cell):
    return cell.submit("-l", "h_rt=100:00:00", "-b", "y", "sleep", "600")


def apply_holds(state_dir, monkeypatch, meanwhile=None):
    """Scan, and hold or release. `meanwhile` is called just after the first qhold or qrls."""
    real, pending = Cell.run, [meanwhile] if meanwhile else []

    def run(self, program, *args):
        output = real(self, program, *args)
        if program in ("qhold", "qrls") and pending:
            pending.pop()()
        return output

    engine, policy = Cell(), policy_of(DAY_AT_MOST)
    cluster, rows = read_snapshot(engine, usage=False), qstat.list_jobs(engine)
    holds = Holds(engine, cluster.dialect, state_dir)
    report = scan(engine, rows, time.time(), policy, cluster, lambda _: {}, lambda job, _: holds.observe(job))
    with monkeypatch.context() as patch:
        patch.setattr(Cell, "run", run)
        holds.apply(report, (), 100)
    return holds.outcome


def test_a_hold_that_an_administrator_sets_meanwhile_is_not_lifted(cell, tmp_path, monkeypatch):
    first, second = long_job(cell), long_job(cell)
    apply_holds(tmp_path, monkeypatch)
    assert held(cell) == {first, second}
    cell.must("qalter", "-l", "h_rt=60", first, second)
    apply_holds(tmp_path, monkeypatch, lambda: cell.must("qhold", "-h", "s", second))
    assert apply_holds(tmp_path, monkeypatch).left == [int(second)] and held(cell) == {second}


def test_a_job_that_starts_meanwhile_is_not_held(cell, tmp_path, monkeypatch):
    first, second = long_job(cell), long_job(cell)

    def letters():
        return qstat.list_jobs(Cell())[int(second)][0].letters

    def start():
        cell.start_execd()
        wait_for(lambda: letters() == "r", "the job to start", 60)

    assert apply_holds(tmp_path, monkeypatch, start).held == [int(first)] and letters() == "r"
