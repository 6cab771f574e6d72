"""Each way of installing gives `jsvd` and a real `jsvshim`, which run the main job outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.rig.cell import running_cell
from tests.rig.common import ROOT, open_directory, wait_for

ENV = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*argv, cwd="/", env=None):
    done = subprocess.run(argv, cwd=cwd, env=ENV | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout():
    """A repository of the files as they now stand."""
    with open_directory() as copy:
        for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
            if (ROOT / name).exists():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy / name)
        who = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        for step in (["init"], ["add", "."], [*who, "commit", "-m", "All"]):
            run("git", *step, cwd=copy)
        yield copy


@pytest.fixture(scope="module")
def cell():
    with running_cell() as cell:
        yield cell


@pytest.mark.parametrize("way", ["checkout", "wheel", "git"])
def test_an_installation_verifies_a_real_job(way, checkout, cell, scratch):
    source = {"checkout": checkout, "git": f"git+file://{checkout}"}.get(way)
    if way == "wheel":  # by way of the source distribution, as `build` does
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", scratch, checkout)
        (source,) = scratch.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", scratch / "venv")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        scratch / "venv/bin/python",
        "install",
        "--no-compile",
        source,
    )
    jsvd, shim, socket = scratch / "venv/bin/jsvd", scratch / "venv/bin/jsvshim", scratch / "sock"
    assert shim.read_bytes()[:4] == b"\x7fELF" and shim.stat().st_size < 100_000

    (scratch / "policy.toml").write_text("[[rule]]\nuse = 'site.py:mark'")
    (scratch / "site.py").write_text("def mark(job, rule):\n    job.account = 'installed'")
    shim.with_suffix(".conf").write_text(f"socket = {socket}\n")
    serve = [
        jsvd,
        "serve",
        "-c",
        "policy.toml",
        "--socket",
        socket,
        "--state-dir",
        "state",
        "--metrics",
        "off",
    ]
    with subprocess.Popen(serve, cwd=scratch, env=ENV) as daemon:
        try:
            wait_for(socket.exists, "the daemon's socket")
            run(jsvd, "status", "--socket", socket)
            cell.configure(jsv_url=shim)
            job = cell.submit("job.sh")
            assert cell.show(job)["account"] == "installed"
            assert "installed" in run(jsvd, "why", "--socket", socket, job)
            assert "installed" in cell.must(jsvd.with_name("qwhy"), job)
        finally:
            daemon.terminate()


@pytest.mark.system
def test_make_demo_needs_only_python_and_a_c_compiler(checkout, scratch):
    for tool in ("make", "cc", "as", "ld", "touch", "id", "cat", "uname"):
        (scratch / tool).symlink_to(shutil.which(tool))
    (scratch / "python3").symlink_to(os.path.realpath(sys.executable))
    output = run(
        "make", "demo", f"VENV={scratch}/venv", cwd=checkout, env={"PATH": str(scratch), "MAKEFLAGS": ""}
    )
    assert "PARAM q_hard long.q" in output and "RESULT STATE REJECT Jobs of chem_prj" in output
    assert 'jsvd_submissions_total{side="server",verdict="correct"} 3.0' in output
    assert "old: rejects: A job may have 64 slots.\n    new: accepts" in output
