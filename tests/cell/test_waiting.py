"""`jsvd why` names what a job waits for. Removing that, and nothing else, starts the job."""

import json
import re
import time

import pytest
from click.testing import CliRunner

from jsvd.cli import main
from tests.rig.cell import running_cell
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon
from tests.rig.simulated import schedule, simulated_cell
from tests.rig.waits import SETUP, WAITS, Wait, busy_cluster, states, submit

POLICY = '[[rule]]\nname = "tag"\nset.ac.site = "here"\n'
BEFORE_SCHEDULING = {
    "held": Wait("-q main.q -h", "", "It has a user hold", cure="qrls {id}"),
    "dependent": Wait("-q main.q -hold_jid busy_dependent", "", "It waits for job ", ("-q main.q",)),
    "delayed": Wait(
        "-q main.q -a 203001021800", "", "start time, 2030-01-02 18:00", cure="qalter -a 202001010000 {id}"
    ),
}


@pytest.fixture
def why(monkeypatch):
    """The lines of a job's state. The command runs in this process, which saves a second a job."""

    def ask(cell, daemon, job_id):
        for name, value in cell.env.items():
            monkeypatch.setenv(name, value)

        def answer():
            done = CliRunner().invoke(main, ["why", job_id, "--json", "--socket", str(daemon.socket)])
            return done.exit_code == 0 and json.loads(done.stdout)

        return " ".join(wait_for(answer, f"job {job_id} to reach the history")["state"]["lines"])

    return ask


def waiting(cell):
    return {name for name, found in states(cell).items() if "r" not in found}


def until_waiting(cell, names):
    wait_for(lambda: schedule(cell) or waiting(cell) <= names, f"all but {names} to start", 10)
    assert waiting(cell) == names


def test_each_reason_on_a_busy_cluster(why):
    waits = WAITS | BEFORE_SCHEDULING
    with simulated_cell(busy_cluster()) as cell, running_daemon(POLICY, cell=cell) as daemon:
        cell.configure(jsv_allowed_mod="a,h")
        cell.load("-Acal", "calendar_name shut\nyear NONE\nweek mon-sun=off\n")
        for line in SETUP:
            cell.must(*line.split())
        busy = {name: [submit(cell, f"busy_{name}", a, w.user) for a in w.busy] for name, w in waits.items()}
        until_waiting(cell, set())
        ids = {name: submit(cell, name, wait.args, wait.user) for name, wait in waits.items()}
        left = set(waits)
        until_waiting(cell, left)
        for name, wait in waits.items():
            said = why(cell, daemon, ids[name])
            assert wait.says in said and said.count("waits for") <= max(1, len(wait.kinds.split())), said
            cell.must(*(wait.cure.format(id=ids[name]).split() or ["qdel", "-f", *busy[name]]))
            until_waiting(cell, left := left - {name})

        scheduler = cell.must("qconf", "-ssconf")
        cell.load("-Msconf", re.sub(r"maxujobs.*", "maxujobs 1", scheduler))
        first, second = (submit(cell, name, "-q main.q", "fzeve") for name in ("first", "second"))
        assert "Nothing that jsvd can see is in its way" in why(cell, daemon, second)
        until_waiting(cell, {"second"})
        assert "fzeve has 1 job running, and the cluster allows each user 1" in why(cell, daemon, second)
        cell.must("qdel", "-f", first)
        until_waiting(cell, set())
        assert "It is running in main.q@fzn1" in why(cell, daemon, second)

        cell.load("-Msconf", scheduler)
        cell.configure(max_aj_instances=2)
        array = submit(cell, "array", "-q main.q -t 1-3")
        wait_for(lambda: schedule(cell) or states(cell)["array"] == {"r", "qw"}, "two tasks to start", 10)
        assert "2 tasks running, and the cluster's max_aj_instances allows 2" in why(cell, daemon, array)
        cell.must("qdel", "-f", f"{array}.1")
        wait_for(lambda: schedule(cell) or states(cell)["array"] == {"r"}, "the last task to start", 10)


def test_the_reasons_that_need_a_real_host(why):
    with running_cell() as cell, running_daemon(POLICY, cell=cell) as daemon:
        work, report = cell.work, cell.work / "report"

        def measure(disk, heat):
            (work / "next").write_text(f"begin\nlocalhost:disk:{disk}\nlocalhost:heat:{heat}\nend\n")
            (work / "next").replace(report)

        measure("2G", 20)
        (work / "sensor").write_text(f"#!/bin/sh\nwhile read _; do cat {report}; done\n")
        (work / "sensor").chmod(0o755)
        cell.add_complexes("disk disk MEMORY <= YES NO 0 0", "heat heat INT >= NO NO 0 0")
        cell.configure(load_sensor=work / "sensor", load_report_time="0:0:1")

        def proved(name, args, says, cure):
            job_id = cell.submit("-N", name, *args, "-cwd", "-b", "y", "touch", name)
            wait_for(lambda: says in why(cell, daemon, job_id) or time.sleep(0.5), f"why to say {says!r}", 30)
            schedule(cell)
            assert not (work / name).exists()
            cure(job_id)
            wait_for((work / name).exists, f"{name} to run", 30)

        def make_directory(job_id):
            (work / "logs").mkdir()
            cell.run("qmod", "-cj", job_id)  # it exits with 1 although it works

        def repair_prolog(_):
            cell.must("qconf", "-mattr", "queue", "prolog", "NONE", "all.q")
            cell.run("qmod", "-cq", "all.q")

        proved("down", [], "localhost is down or out of reach", lambda _: cell.start_execd())
        proved(
            "load",
            ["-l", "disk=5G"],
            "disk: it needs 5G, and 2G is free on localhost",
            lambda _: measure("9G", 95),
        )
        cell.must("qconf", "-rattr", "queue", "load_thresholds", "heat=80", "all.q")
        overloaded = "all.q is overloaded on localhost (heat is 95, and the threshold is 80)"
        proved("hot", [], overloaded, lambda _: measure("9G", 20))
        proved("error", ["-o", "logs/out"], "It is in an error state", make_directory)
        cell.must("qconf", "-mattr", "queue", "prolog", "/bin/false", "all.q")
        proved("broken", [], "all.q is in an error state on localhost", repair_prolog)
