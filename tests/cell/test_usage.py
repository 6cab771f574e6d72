"""`jsvd usage` agrees with qacct on jobs that really ran."""

import json
import re

import pytest
from click.testing import CliRunner

from jsvd.cli import main
from tests.rig.cell import running_cell
from tests.rig.common import wait_for

# It holds some memory and burns some CPU for long enough to be measured.
WORK = """#!/bin/sh
exec perl -e '$x = "x" x 30e6; 1 while (times)[0] < 0.2; sleep 2'
"""
SCRIPTS = {
    "work.sh": WORK,
    "tight.sh": "#!/bin/sh\nfor n in 1 2; do qrsh -inherit -nostdin -cwd localhost ./work.sh & done\nwait\n",
    "again.sh": '#!/bin/sh\n./work.sh\n[ "$RESTARTED" != 0 ] || exit 99\n',
}
JOBS = {
    "serial": "work.sh",
    "array": "-t 1-3 work.sh",
    "tight": "-pe tight 3 tight.sh",
    "summed": "-pe summed 3 tight.sh",
    "rerun": "-r y again.sh",
}
RUNS = {"serial": 1, "array": 3, "tight": 1, "summed": 1, "rerun": 2}
SLOTS = {"tight": 3, "summed": 3}
UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}


@pytest.fixture(scope="module")
def ran():
    with running_cell() as cell:
        cell.configure(
            reporting_params="accounting=true reporting=false flush_time=0:0:1 accounting_flush_time=0:0:0",
            **dict.fromkeys(("rsh_command", "rsh_daemon"), "builtin"),
        )
        cell.add_complexes("scratch_mem sm MEMORY <= YES JOB 0 0")
        for name, summary in {"tight": "FALSE", "summed": "TRUE"}.items():
            keys = dict(line.split(None, 1) for line in cell.must("qconf", "-sp", "smp").splitlines())
            keys |= {"pe_name": name, "control_slaves": "TRUE", "accounting_summary": summary}
            cell.load("-Ap", "".join(f"{key} {value}\n" for key, value in keys.items()))
            cell.must("qconf", "-aattr", "queue", "pe_list", name, "all.q")
        cell.must("qconf", "-mattr", "exechost", "complex_values", "scratch_mem=1000G", "global")
        for name, script in SCRIPTS.items():
            (cell.work / name).write_text(script)
            (cell.work / name).chmod(0o755)
        cell.start_execd()
        for name, line in JOBS.items():
            requests = "h_rt=0:10:00,h_vmem=1G,sm=2G"
            cell.submit("-N", name, "-cwd", "-V", "-S", "/bin/sh", "-l", requests, *line.split())
        wait_for(lambda: not cell.job_ids(), "the jobs to end", 150)
        # Two records are those of the tasks of `tight`.
        wait_for(lambda: usage(cell)["lines"] == sum(RUNS.values()) + 2, "their records")
        yield cell


def usage(cell, *options):
    """With no file and no policy named, so that it finds the cell's."""
    done = CliRunner().invoke(main, ["usage", "--json", *options], env=cell.env, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def records(cell, name):
    """What `qacct -j` prints of each."""
    blocks = re.split("(?m)^=+\n", cell.must("qacct", "-j", name))[1:]
    return [{line.split()[0]: line.split()[-1] for line in block.splitlines() if line} for block in blocks]


def number(text):
    digits, unit = re.fullmatch("([0-9.]+)([KMG]?)[Bs]?", text).groups()
    return float(digits) * UNITS[unit]


@pytest.mark.parametrize("name", JOBS)
def test_each_kind_of_job_has_the_sums_of_its_records(ran, name):
    [row] = [row for row in usage(ran, "--by", "name")["rows"] if row["key"] == name]
    listed, slots = records(ran, name), SLOTS.get(name, 1)
    # qacct does not say on every engine which records are those of tasks, but the job's own comes last.
    runs = [listed] if name == "tight" else [[record] for record in listed]
    assert (row["jobs"], len(runs), len(listed)) == (
        RUNS[name],
        RUNS[name],
        3 if name == "tight" else len(runs),
    )
    seconds = sum(number(run[-1]["ru_wallclock"]) for run in runs)
    cpu = sum(number(record["cpu"]) for record in listed)
    memory = sum(number(run[-1]["ru_wallclock"]) * number(one["maxvmem"]) for run in runs for one in run)
    # On a busy host, a run can end before the execution daemon has looked at its memory.
    measured = [run for run in runs if any(number(record["maxvmem"]) for record in run)]
    measured_seconds = sum(number(run[-1]["ru_wallclock"]) for run in measured)
    assert seconds >= 2 * len(runs) and cpu >= 0.2 * max(len(runs), slots - 1)
    assert row["jobs_without_memory_reading"] == len(runs) - len(measured)
    assert row["cpu_hours"] * 3600 == pytest.approx(cpu, abs=0.002)
    assert row["hours_used"] * 3600 == pytest.approx(seconds)
    assert row["core_hours"] * 3600 == pytest.approx(seconds * slots)
    assert row["hours_requested"] * 3600 == pytest.approx(600 * len(runs))
    assert row["memory_requested_gib_hours"] * 3600 == pytest.approx(measured_seconds * slots)
    assert row["memory_used_gib_hours"] * 3600 * 2**30 == pytest.approx(memory, rel=0.001)


def test_a_users_sums_are_those_of_qacct_less_the_run_time_of_tasks(ran):
    report = usage(ran)
    [row] = report["rows"]
    heads, _, figures = (line.split() for line in ran.must("qacct", "-o").splitlines()[:3])
    theirs = dict(zip(heads, figures, strict=True))
    of_tasks = sum(number(record["ru_wallclock"]) for record in records(ran, "tight")[:-1])
    assert (row["key"], report["skipped"], report["unfinished_parallel_jobs"]) == (theirs["OWNER"], [], 0)
    assert row["cpu_hours"] * 3600 == pytest.approx(float(theirs["CPU"]), abs=0.002)
    assert row["run_hours"] * 3600 == pytest.approx(float(theirs["WALLCLOCK"]) - of_tasks)
    assert row["memory_used_gib_hours"] > 0


def test_the_cell_says_whether_a_request_is_for_each_slot(ran):
    report = usage(ran, "--memory", "sm", "--measure", "rss")
    basis, total = report["basis"], report["total"]
    assert (basis["memory"], basis["per_slot"], basis["per_slot_from"]) == ("scratch_mem", False, "cell")
    assert total["memory_requested_gib_hours"] == pytest.approx(2 * total["run_hours"])
    assert 0.02 < total["memory_used_gib_hours"] / total["run_hours"] < 0.2  # the 30 or 60 MB of each process
