"""Unusual lines and configurations: what the scheduler does, beside a server and a client JSV's verdicts."""

import contextlib
import re
import shlex

import pytest

from jsvd.fit.remedy import remedies
from jsvd.fit.request import Request
from jsvd.fit.solver import Fit
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon
from tests.rig.engine import ENGINE
from tests.rig.offline_cluster import changed, with_quota
from tests.rig.simulated import drain, example_cluster, simulated_cell, snapshot_of

RULE = '[[rule]]\nname = "fit"\nuse = "can-run"\nwith.assume_no_par = true\n'
SLEEP = ("-b", "y", "sleep", "3600")


@contextlib.contextmanager
def judging(cell):
    """A daemon with the rule and a snapshot, which is not yet any JSV of the cell."""
    with running_daemon(RULE, env=cell.env) as daemon:
        wait_for(lambda: daemon.metric("jsvd_cluster_snapshot_usable"), "a snapshot")
        yield daemon


def check(objects, table, hosts=()):
    """Each line of `table` is `runs` or `never`, then a user and qsub's options.

    A job on each of `hosts` in turn changes the order in which the scheduler visits them.
    """
    rows = [shlex.split(line) for line in table.strip().splitlines()]

    def submit(*more):
        return [
            cell.qsub(*more, "-N", f"j{number}", *args, *SLEEP, user=user)
            for number, (_, user, *args) in enumerate(rows)
        ]

    def verdicts(submissions):
        return ["never" if "can never run" in s.stderr else s.stderr or "runs" for s in submissions]

    with simulated_cell(objects) as cell:
        assert [done.stderr for done in submit() if done.returncode] == []
        started = drain(cell)
        for host in hosts:
            cell.submit("-N", "filler", "-q", f"*@{host}", *SLEEP)
            started |= drain(cell)
        cell.clear()
        with judging(cell) as daemon:
            client = verdicts(submit("-jsv", daemon.shim))
            cell.configure(jsv_url=daemon.shim)
            server = verdicts(submit())
    truth = ["runs" if f"j{number}" in started else "never" for number in range(len(rows))]
    answers = zip(rows, truth, client, server, strict=True)
    assert [(row, *found) for row, *found in answers if set(found) != {row[0]}] == []


def test_odd_values_are_read_as_the_engine_reads_them():
    objects = example_cluster()
    objects["complexes"] += [
        "site site BOOL == FORCED NO 0 0",
        "model model RESTRING == YES NO NONE 0",
        "near near HOST == YES NO NONE 0",
        "io io DOUBLE <= YES YES 0 0",
        "mem mem MEMORY <= YES JOB 2G 0",
        "wall wall TIME <= YES YES 0:0:0 0",
    ]
    objects = changed("host", "global", objects, complex_values="site=true,io=0.3,wall=10:00:00")
    # Open Cluster Scheduler would read a value with a bracket or a space as a resource map.
    model, other = ("Xeon(R", '"Intel Xeon|el*"') if ENGINE.family == "soge" else ("Xeon", "Intel-Xeon|el*")
    objects = changed("host", "fzn1", objects, complex_values=f"model={model},g=2,near=fzn2,mem=1G")
    objects = changed("host", "fzn2", objects, complex_values=f"model={other}")
    fraction = (
        "" if ENGINE.name == "ocs-9.2" else ".5"
    )  # 9.2 counts it against the limit, and can-run does not
    check(
        with_quota("users fzcat to slots=1.5", "users fzdan to excl=0", objects=objects),
        f"""
        never fzann
        runs  fzann -l site
        never fzann -soft -l site
        runs  fzann -l site,mem=1G,gpu=2
        never fzann -l site,gpu=2
        runs  fzann -l 'site,mem=1G,model=Xeon*,near=FZN2'
        never fzann -l site,mem=1G,near=fzn3
        runs  fzann -l 'site,model=*Intel*'
        never fzann -l site,model=el7
        runs  fzann -l site,io=0.1 -pe smp 2
        never fzann -l site,io=0.1 -pe smp 4
        runs  fzann -l site,wall=5:00:00 -pe smp 2
        never fzann -l site,wall=5:00:00 -pe smp 3
        runs  fzann -l site,h_rt=14400{fraction} -q short.q
        never fzann -l site,h_rt=0:0360:0 -q short.q
        runs  fzann -l site,h_vmem=020G -q short.q@fzn3
        never fzann -l site,h_vmem=1e12
        runs  fzann -l site -pe smp 64-2
        runs  fzann -l site -q short.q@fzn3.example.org
        never fzann -l site,h=localhost
        never fzann -l site,q=gpu.q
        runs  fzcat -l site
        never fzcat -l site -pe smp 2
        never fzdan -l site,excl
        """,
    )


def test_a_queue_that_a_quota_closes_still_gives_a_parallel_job_one_slot_on_a_host():
    rules = {
        "named": ["users fzann queues short.q to slots=0", "users fzann to slots=3"],
        "rest": ["users fzbob queues long.q to slots=3", "users fzbob to slots=0"],
        "spared": [
            "users fzgus to slots=9",
            "users fzeve queues long.q to slots=3",
            "users fzeve to slots=0",
        ],
        "each": ["users fzdan queues short.q hosts {*} to slots=0", "users fzdan to slots=3"],
    }
    sets = {name: with_quota(*limits)["rqs"]["only"].replace("only", name) for name, limits in rules.items()}
    check(
        changed("queue", "long.q", pe_list="smp mpi") | {"rqs": sets},
        """
        runs  fzann -pe mpi 4
        runs  fzann -pe mpi 2 -masterq short.q
        never fzann -pe mpi 9
        never fzann -pe mpi 4 -q long.q
        never fzann -pe mpi 2 -q short.q
        never fzann -q short.q
        runs  fzbob -pe mpi 4
        never fzeve -pe mpi 4
        never fzdan -pe mpi 4
        """,
        hosts=("fzn1", "fzn2", "fzn3", "fzn4", "fzb1", "fzb2"),
    )


def test_a_slot_list_that_is_wrongly_rejected_is_told_what_to_take_out():
    def refused(*args):
        said = " ".join(cell.qsub(*args, *SLEEP, user="fzann").stderr.split())
        return said and re.search(r"only (\S+) was judged: take that out of the list", said)[1]

    with simulated_cell() as cell, judging(cell) as daemon:
        lists = [("smp", "2,64"), ("smp", "64,2"), ("smp", "2"), ("mpi_8", "3-5,8"), ("mpi_8", "8")]
        for number, slots in enumerate(lists):
            cell.submit("-N", f"j{number}", "-pe", *slots, *SLEEP, user="fzann")
        assert len(drain(cell)) == len(lists)
        assert [refused("-jsv", daemon.shim, "-pe", *slots) for slots in lists] == ["64", "64", "", "", ""]
        cell.configure(jsv_url=daemon.shim)
        assert [refused("-pe", *slots) for slots in lists] == ["", "", "", "3-5", ""]


@pytest.mark.not_on("ocs", reason="it keeps the whole name, and such a job is not judged")
def test_a_primary_group_with_a_space_counts_as_its_first_word():
    """`qconf -au "@domain users"` adds two entries. From a file it is one, which holds nobody."""
    objects = changed("userset", "staff", entries="@domain,users")
    objects = changed("userset", "guests", objects, entries="@domain users")
    objects = changed("queue", "short.q", objects, user_lists="staff", xuser_lists="guests")
    objects = changed("queue", "long.q", objects, user_lists="guests", xuser_lists="NONE")

    def submit(queue, *more):
        """Only this qsub sees the group's other name."""
        script = ("sh", "-c", 'mount --bind "$0" /etc/group && exec qsub "$@"', cell.root / "group")
        return cell.run("unshare", "--mount", *script, *more, "-N", queue, "-q", queue, *SLEEP)

    queues = ("short.q", "long.q")
    with simulated_cell(objects) as cell, judging(cell) as daemon:
        (cell.root / "group").write_text("domain users:x:0:\n")
        assert [submit(queue).returncode for queue in queues] == [0, 0] and drain(cell) == {"short.q"}
        client = [submit(queue, "-jsv", daemon.shim).stderr for queue in queues]
        cell.configure(jsv_url=daemon.shim)
        server = [submit(queue).stderr for queue in queues]
    for runs, never in (client, server):
        assert runs == "" and "open only to the access list guests" in " ".join(never.split())


def test_advice_names_no_project_that_qmaster_refuses():
    def advice(*args):
        return remedies(Fit(snapshot_of(cell), Request("fzann", "fzphys", *args, queues=("gpu.q",))))[0].text

    with simulated_cell(changed("queue", "gpu.q", projects="astro ml")) as cell:
        assert advice() == "use -P astro"
        cell.configure(xprojects="astro")
        assert cell.qsub("-P", "astro", *SLEEP, user="fzann").returncode and advice() == "use -P ml"
        cell.must("qconf", "-rattr", "queue", "projects", "NONE", "gpu.q")
        cell.must("qconf", "-rattr", "queue", "xprojects", "ml", "gpu.q")
        assert advice("ml") == "leave out -P"
        cell.configure(xprojects="NONE", projects="astro,ml")
        assert cell.qsub(*SLEEP, user="fzann").returncode and advice("ml") == "use -P astro"
