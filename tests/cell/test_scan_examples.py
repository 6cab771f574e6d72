"""Under each example policy, the jobs that it accepted and nobody changed give no finding."""

import re
import shlex
import tomllib

import pytest

from tests.rig.cell import running_cell
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.scans import scanned

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/policy.toml"))
COUNTED = ("gpu", "lic_dc", "lic_calibre", "dv0io", "dv1io", "dv7io", "dv9io", "dvoldio", "lic_vcs")
QUEUES = ("short.q", "long.q", "wide.q", "highmem.q", "inter.q", "cpu.q", "gpu.q", "secure.q")
# root stands in for one of each example's people.
AS_ROOT = {
    "university": ("projects.csv", "\nchem,", "\nroot,"),
    "licence-farm": ("policy.toml", '"hal"', '"root"'),
    "pack": ("hours.csv", "\nchem,", "\nroot,"),
    "upgrade": ("policy.toml", "hpcadmin", "root"),
}


@pytest.fixture(scope="module")
def cell():
    """It is large enough for every job, and starts none, since it has no execd."""
    with running_cell() as cell:
        counted = [f"{name} {name.replace('lic_vcs', 'vcs')} INT <= YES JOB 0 0" for name in COUNTED]
        cell.add_complexes(*counted, "gpu_type gpu_type RESTRING == YES NO NONE 0")
        cell.load("-Ap", cell.must("qconf", "-sp", "smp").replace("smp", "mpi"))
        for project in ("chem_prj", "phys_prj", "teaching", "orion", "vega"):
            cell.load("-Aprj", f"name {project}\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
        values = ",".join([*(f"{name}=999" for name in COUNTED), "mem_free=9000G", "gpu_type=l40s"])
        queue = cell.must("qconf", "-sq", "all.q")
        for key, value in {"slots": 999, "pe_list": "smp mpi", "complex_values": values}.items():
            queue = re.sub(f"(?m)^{key} .*", f"{key} {value}", queue)
        cell.load("-Mq", queue)
        for name in QUEUES:
            cell.load("-Aq", queue.replace("all.q", name))
        for kind in ("a100", "h100"):
            cell.load("-Aq", queue.replace("all.q", f"{kind}.q").replace("l40s", kind))
        yield cell


@pytest.mark.parametrize("name", EXAMPLES)
def test_accepted_jobs_give_no_finding(cell, name):
    directory = ROOT / "examples" / name
    files = {path.name: path.read_text() for path in directory.iterdir() if path.is_file()}
    if name in AS_ROOT:
        file, old, new = AS_ROOT[name]
        files[file] = files[file].replace(old, new)
    lines = {case["qsub"] for case in tomllib.loads(files["tests.toml"])["case"]}
    cell.clear()
    with running_daemon(files.pop("policy.toml"), files, cell) as daemon:
        wait_for(lambda: (daemon.status()["cluster"] or {"usable": True})["usable"], "a snapshot")
        batch = [shlex.split(line)[1:] for line in sorted(lines) if line.startswith("qsub ")]
        accepted = sum(cell.qsub(*words).returncode == 0 for words in batch)
        assert accepted >= len(batch) / 3
        for options in ((), ("--socket", "/nonexistent")):  # with the history, and without
            report = scanned(daemon, *options)
            assert (report["jobs"], report["findings"], report["unreadable"]) == (accepted, [], [])
