"""The example sites, through qsub."""

import contextlib
import grp
import re
import shlex
import subprocess

import pytest

from tests.rig.cell import read_shown, running_cell, shown_binding
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.engine import ENGINE

PEOPLE = {"alice": ["chem"], "bob": ["students"], "carol": ["hpcadmin"], "dave": ["users", "phys"]}
SHOWN = ("project", "hard resource_list", "hard_queue_list", "parallel environment", "binding", "reserve")
PER_SLOT = ENGINE.is_one_of("ocs-9.1", "ocs-9.2")  # their -par can change how a PE spreads a job
ONE = shown_binding(1)
EIGHT, SIXTEEN = (ONE.replace("=host", "=slot") if PER_SLOT else shown_binding(n) for n in (8, 16))
PLAIN = "NONE" if ENGINE.name == "ocs-9.0" else ONE  # 9.0 cannot be told from a job with no -l and no -q
UNIVERSITY = [
    ("alice", "", ["chem_prj", "h_rt=3600,h_vmem=2G", "short.q", None, PLAIN, None, "1"]),
    (
        "alice",
        "-pe smp 16 -l h_rt=48:00:00,h_vmem=4G -q short.q",
        ["chem_prj", "h_rt=172800,h_vmem=4G", "long.q", "smp range: 16", SIXTEEN, "y", "16"],
    ),
    (
        "dave",
        "-pe smp 8 -l h_rt=24:00:00,h_vmem=16385M -v OMP_NUM_THREADS=2",
        ["phys_prj", "h_rt=86400,h_vmem=16385M", "highmem.q", "smp range: 8", EIGHT, None, "2"],
    ),
    ("alice", "-pe mpi 48 -l h_rt=200:00:00", ("168", "32", "64")),
    (
        "bob",
        "-pe smp 1 -l h_rt=4:00:00,h_vmem=100M",
        ["teaching", "h_rt=14400,h_vmem=256M", "short.q", None, ONE, None, "1"],
    ),
    ("bob", "-P chem_prj", ("chem_prj", "teaching")),
    (
        "alice",
        "-pe smp 4- -l h_rt=24:00:00,h_vmem=4G",
        ["chem_prj", "h_rt=86400,h_vmem=4G", "short.q", "smp range: 4-32", "NONE", None, None],
    ),
    ("carol", "-q long.q -l h_rt=1000:00:00", [None, "h_rt=3600000", "long.q", None, "NONE", None, None]),
]


@pytest.fixture(scope="module")
def people():
    def create(kind, *arguments):
        subprocess.run([f"/usr/sbin/{kind}add", *arguments], check=True)
        stack.callback(subprocess.run, [f"/usr/sbin/{kind}del", arguments[-1]], check=True)

    with contextlib.ExitStack() as stack:
        for group in {g for groups in PEOPLE.values() for g in groups} - {g.gr_name for g in grp.getgrall()}:
            create("group", group)
        for name, groups in PEOPLE.items():
            create("user", "-M", "-N", "-d", "/tmp", "-g", groups[0], "-G", ",".join(groups), f"jsvd-{name}")
        yield


@pytest.fixture(scope="module")
def cell(people):
    with running_cell() as cell:
        cell.add_complexes("gpu gpu INT <= YES JOB 0 0", "gpu_type gpu_type RESTRING == YES NO NONE 0")
        cell.load("-Ap", cell.must("qconf", "-sp", "smp").replace("smp", "mpi").replace("$pe_slots", "32"))
        for project in ("chem_prj", "phys_prj", "teaching"):
            cell.load("-Aprj", f"name {project}\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
        for queue in ("short.q", "long.q", "highmem.q", "inter.q", "cpu.q"):
            cell.load("-Aq", cell.must("qconf", "-sq", "all.q").replace("all.q", queue))
        yield cell


def example(name, cell=None):
    files = {path.name: path.read_text() for path in (ROOT / "examples" / name).iterdir()}
    policy = files.pop("policy.toml")
    if PER_SLOT:  # the host has no execd to report its cores, so `bind` would leave every job unbound
        policy = policy.replace('use = "bind"', 'use = "bind"\nwith.may_wait = true')
    return running_daemon(policy, files, cell)


def summary(shown):
    if ENGINE.name == "ocs-9.2":  # it shows a time as it was typed
        requests = re.sub(r"(\d+):00:00", lambda time: str(int(time[1]) * 3600), shown["hard resource_list"])
        shown = shown | {"hard resource_list": requests}
    threads = re.search(r"OMP_NUM_THREADS=(\d+)", shown["env_list"])
    return [*map(shown.get, SHOWN), threads and threads[1]]


class TestUniversity:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def daemon(cell):
        with example("university", cell) as daemon:
            wait_for(lambda: daemon.status()["cluster"]["usable"], "a snapshot")
            yield daemon

    @pytest.mark.parametrize(("user", "options", "expected"), UNIVERSITY)
    def test_each_row_holds(self, cell, daemon, user, options, expected):
        done = cell.qsub(*shlex.split(options), "job.sh", user=f"jsvd-{user}")
        if isinstance(expected, tuple):
            assert done.returncode and all(fragment in done.stderr for fragment in expected)
        else:
            assert summary(cell.show(done.stdout.strip())) == expected, done.stderr
        if user == "carol":
            daemon.wait_for_log("jsvd-carol is in hpcadmin: all rules skipped")

    def test_an_interactive_job_is_cut_to_8_hours(self, cell):
        qrsh = "qrsh -now n -N x -l h_rt=12:00:00 hostname & until qstat -j x 2>/dev/null; do sleep 0.1; done"
        shown = read_shown(cell.must("sh", "-c", f"{qrsh}; kill -9 $!", user="jsvd-alice"))
        assert summary(shown) == [
            "chem_prj",
            "h_rt=28800,h_vmem=2G",
            "inter.q",
            None,
            ONE,
            None,
            "1",
        ]


@pytest.mark.parametrize("side", ["server", "client"])
def test_the_gpu_cluster_cleans_an_environment_and_prints_only_the_jobs_id(cell, side):
    path = cell.env["PATH"] + ":/x" * 10_000
    env = {"BASH_FUNC_module%%": "() {  eval x\n}", "GH_TOKEN": "fake123", "PATH": path, "NOTE": "a\nb\\c"}
    cell.configure(jsv_url="none")
    with example("gpu-cluster", cell if side == "server" else None) as daemon:
        options = ["-V", "-ac", "app=java", "-pe", "smp", 4, "-l", "h_vmem=2.5G"]
        done = cell.qsub(*["-jsv", daemon.shim] * (side == "client"), *options, "job.sh", env=env)
        assert re.fullmatch(r"\d+\n", done.stdout) and not done.stderr
        stored = cell.must("qstat", "-xml", "-j", done.stdout.strip())
        assert all(text in stored for text in ("-Xmx8192m", "a\nb\\c", f">{path}<", "28500"))
        assert "BASH_FUNC" not in stored and "GH_TOKEN" not in stored
        assert "fake123" not in daemon.log + cell.messages
