"""`jsvd init` from the checkout. tests/cell/test_operating.py runs it from an installed wheel."""

import json
import os
import resource
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.rig.cell import running_cell
from tests.rig.daemon import ENV, JSVD, jsvd
from tests.rig.engine import ENGINE
from tests.rig.shim import install_shim

PROGRAMS = Path(sys.executable).parent
SERVICE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
FILES = {
    "etc/jsvd/policy.toml",
    "etc/jsvd/jsvshim.conf",
    "etc/systemd/system/jsvd.service",
    "etc/systemd/system/jsvd.socket",
    "etc/sysusers.d/jsvd.conf",
}


@pytest.fixture(scope="module")
def cell():
    with running_cell() as started:
        started.add_complexes(
            "gpu g INT <= YES YES 0 0",
            "scratch scratch MEMORY <= YES YES 0 0",
            "lic.vcs vcs DOUBLE <= YES YES 0 0",
            "cpu-model cm RESTRING == YES NO NONE 0",
            "exclusive excl BOOL EXCL YES YES 0 1000",
            "grace gr TIME <= NO NO 0:0:0 0",
            "h_vmem hv MEMORY <= YES YES 0 0",
        )
        started.configure(jsv_url="/bin/true")
        yield started


def files(directory):
    return {
        str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()
    }


def test_the_policy_declares_the_cells_resources_and_loads_in_audit_mode(cell, scratch):
    assert jsvd("init", "--destdir", scratch, env=cell.env).returncode == 0
    policy = scratch / "etc/jsvd/policy.toml"
    document = tomllib.loads(policy.read_text())
    if cell.engine == "ocs-9.2":  # it comes with one more complex than the others
        assert document["resources"].pop("devices") == {"type": "string", "shortcut": "devs"}
    assert document["resources"] == {
        "gpu": {"type": "int", "shortcut": "g"},
        "scratch": "memory",
        "lic.vcs": {"type": "double", "shortcut": "vcs"},
        "cpu-model": {"type": "string", "shortcut": "cm"},
        "exclusive": {"type": "bool", "shortcut": "excl"},
        "grace": {"type": "time", "shortcut": "gr"},
        "h_vmem": {"type": "memory", "shortcut": "hv"},
    }
    assert document["daemon"] == {"trusted_users": ["root"], "engine": cell.engine, "annotate": True}
    assert "no mistakes in 3 rules, in audit mode" in jsvd("lint", "-c", policy).stdout


def test_the_commented_examples_load_too(scratch):
    jsvd("init", "--no-cluster", "--destdir", scratch)
    policy = scratch / "etc/jsvd/policy.toml"
    lines = policy.read_text().replace("# [[", "[[").splitlines()
    policy.write_text(
        "\n".join(line.removeprefix("# ") if line.split()[2:3] == ["="] else line for line in lines)
    )
    assert json.loads(jsvd("lint", "--json", "-c", policy).stdout)["rules"] == 6


def test_the_files_hold_the_real_paths_and_are_open_whatever_the_umask(cell, scratch):
    argv = [*JSVD, "init", "--destdir", scratch, "--socket", "/run/jsvd/a #1.sock"]
    done = subprocess.run(argv, env=os.environ | ENV | cell.env, umask=0o077, capture_output=True, text=True)
    written = files(scratch)
    assert written.keys() == FILES
    assert all(
        path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644) for path in scratch.rglob("*")
    )
    service = written["etc/systemd/system/jsvd.service"].splitlines()
    assert f"ExecStart={PROGRAMS}/jsvd serve -c /etc/jsvd/policy.toml" in service
    assert f'ExecReload={PROGRAMS}/jsvd reload --socket "/run/jsvd/a #1.sock"' in service
    assert f"Environment=SGE_ROOT={cell.root} SGE_CELL=default SGE_QMASTER_PORT={cell.port}" in service
    assert f"Environment=PATH={ENGINE.root}/bin/{ENGINE.arch}:{SERVICE_PATH}" in service
    assert "\nListenStream=/run/jsvd/a #1.sock\n" in written["etc/systemd/system/jsvd.socket"]
    assert tomllib.loads(written["etc/jsvd/policy.toml"])["daemon"]["socket"] == "/run/jsvd/a #1.sock"
    shim = install_shim(scratch / "shim")
    shim.with_suffix(".conf").write_text(written["etc/jsvd/jsvshim.conf"])
    assert "socket = /run/jsvd/a #1.sock\n" in cell.must(shim, "--settings")
    assert f"jsv_url {PROGRAMS}/jsvshim" in done.stdout and "jsv_url is now /bin/true" in done.stdout
    assert f"will not reach {cell.root}/default: it has a /tmp of its own" in done.stderr


def test_a_qconf_that_a_service_finds_anyway_adds_no_path(scratch):
    jsvd("init", "--no-cluster", "--destdir", scratch, env={"PATH": SERVICE_PATH})
    assert "PATH=" not in files(scratch)["etc/systemd/system/jsvd.service"]


def test_it_overwrites_nothing_and_leaves_the_cluster_alone(cell, scratch):
    before = cell.must("qconf", "-sconf", "-sc")
    (scratch / "etc/jsvd").mkdir(parents=True)
    (scratch / "etc/jsvd/policy.toml").write_text("# mine")
    (scratch / "etc/jsvd/jsvshim.conf").symlink_to(scratch / "elsewhere")
    done = jsvd("init", "--destdir", scratch, env=cell.env)
    assert done.returncode == 0 and (done.stdout.count("Kept "), done.stdout.count("Wrote ")) == (2, 3)
    assert files(scratch)["etc/jsvd/policy.toml"] == "# mine" and not (scratch / "elsewhere").exists()
    assert cell.must("qconf", "-sconf", "-sc") == before


def test_half_a_file_is_not_left_for_the_next_run_to_keep(scratch):
    done = subprocess.run(
        [*JSVD, "init", "--no-cluster", "--destdir", scratch],
        env=os.environ | ENV | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "File too large" in done.stderr and not files(scratch)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ((), "Source the cell's settings.sh"),
        (("--no-cluster", "--socket", "/" + "x" * 107), "at most 107 bytes"),
        (("--no-cluster", "-c", "/a\nExecStartPre=/bin/true"), "control characters"),
        (("--no-cluster", "--destdir", "/proc/none"), "Cannot write"),
    ],
)
def test_what_cannot_work_is_named_and_nothing_is_written(scratch, args, words):
    done = jsvd("init", "--destdir", scratch, *args)
    assert done.returncode and words in done.stderr and not files(scratch)
