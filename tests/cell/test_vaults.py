"""`vaults` on a real cell whose jobs really run."""

import pytest

from tests.rig.cell import running_cell
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon

POLICY = """
[[rule]]
name = "file-servers"
use = "vaults"
[rule.with]
prefix = "/star/data"
resource = "dv{vault}io"
strip_zeros = true
inputs_from = "INPUTS"
summary = { context = "io", template = "{defined} {amounts}" }
"""
READER = """#!/bin/sh
touch "$JOB_NAME.started"
while [ ! -e "$JOB_NAME.may-end" ]; do sleep 0.05; done
touch "$JOB_NAME.ended"
"""


@pytest.fixture(scope="module")
def site():
    with running_cell() as cell:
        cell.add_complexes("dv7io d7 INT <= YES JOB 0 0", "dv9io dv9io INT <= YES JOB 0 0")
        cell.must("qconf", "-rattr", "exechost", "complex_values", "dv7io=4,dv9io=4", "global")
        with running_daemon(POLICY, cell=cell) as daemon:
            wait_for(lambda: daemon.status()["cluster"]["usable"], "a snapshot")
            yield cell, daemon


@pytest.fixture
def cell(site):
    yield site[0]
    site[0].clear()


def requests(cell, *line, **options):
    return cell.show(cell.submit("-h", *line, **options)).get("hard resource_list")


def test_two_jobs_of_two_files_each_do_not_read_a_vault_of_capacity_4_together(cell):
    def has(file):
        return (cell.work / file).exists()

    cell.start_execd()
    (cell.work / "reader.sh").write_text(READER)
    for name, vault in (("first", "07"), ("second", "07"), ("elsewhere", "9")):
        files = (f"/star/data{vault}/{name}.{n}" for n in (1, 2))
        cell.submit("-cwd", "-S", "/bin/sh", "-N", name, "reader.sh", *files)
    # The scheduler has passed over the second job by the time that it starts the third.
    wait_for(lambda: has("first.started") and has("elsewhere.started"), "the other two to start", 90)
    assert "second" in cell.must("qstat", "-s", "p") and not has("second.started")
    (cell.work / "first.may-end").touch()
    wait_for(lambda: has("second.started"), "the second job to start", 90)
    assert has("first.ended")


def test_the_request_the_summary_and_the_account_arrive(cell, site):
    job_id = cell.submit("-h", "-jsv", site[1].shim, "job.sh", "/star/data07/a", "--in=/star/data9/b")
    shown = cell.show(job_id)
    assert shown["hard resource_list"] == "dv7io=2,dv9io=2"
    assert shown["context"] == "io=defined(dv7io) && defined(dv9io) dv7io=2;dv9io=2"
    told = wait_for(
        lambda: (done := site[1].command("why", job_id)).returncode == 0 and done.stdout, "the history"
    )
    assert "1 file (/star/data07/a)" in told and "1 file (/star/data9/b)" in told


@pytest.mark.parametrize(
    "options",
    [
        ("-i", "/star/data7/a,localhost:/star/data9/b"),
        ("-i", "localhost:/star/data7/a,/star/data9/b"),
        ("-wd", "/star/data7", "-i", "a", "-ac", "INPUTS=../data9/b"),
        ("-v", "INPUTS=/star/data7/a\n/star/data9/b"),
    ],
)
def test_inputs_are_found_as_the_engine_sends_them(cell, options):
    assert requests(cell, *options, "job.sh") == "dv7io=2,dv9io=2"


def test_a_higher_request_by_shortcut_stays_through_both_jsvs(cell, site):
    assert requests(cell, "-jsv", site[1].shim, "-l", "d7=3", "job.sh", "/star/data7/a") == "dv7io=3"


def test_an_unknown_or_unnameable_vault_does_not_cost_the_job(cell):
    assert requests(cell, "job.sh", "/star/data8/a", "/star/data7io=0,h_rt=1,dv9/a") is None
