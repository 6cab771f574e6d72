"""`make test-dist`: the .deb of dist/ in a new Debian with no compiler and no network, under its own systemd.

The file's name keeps it out of `make test`. JSVD_TEST_ROOT names the root that tests/rig/debian.sh made.
"""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.rig import tutorial
from tests.rig.common import ROOT, open_directory, wait_for
from tests.rig.operator import POLICY, USERS, Traffic, manual, shims, start_shims, status, submit
from tests.rig.systemd import running_host

BASE = os.environ["JSVD_TEST_ROOT"]
RELEASE = "6fcc266"
OLD_SHIM = "/opt/jsvd-0.1.0/bin/jsvshim"
UNIT = "/etc/systemd/system/jsvd.service"
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.fixture
def host():
    with running_host(BASE, cell=False) as host:
        assert host.shell("command -v cc gcc clang musl-gcc as make || true") == ""
        host.receive(*ROOT.glob("dist/*.deb"))
        yield host


def follow(host, heading):
    return host.shell(manual()[heading])


def test_the_tutorial(host):
    def run(script):
        offline = script.replace("apt-get update\n", "")  # the root has Grid Engine's packages already
        return host.run(*login, "bash", "-c", f"cd /root\n{offline}")

    login = ["env", "-i", "HOME=/root", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "LANG=C.UTF-8"]
    host.shell("umount /usr/src/jsvd; apt-get purge -y 'python3*-venv'")  # the package needs neither
    tutorial.follow(run)
    assert host.unit("ActiveState") == "inactive" and host.path("/var/lib/jsvd/history.db").exists()


# Types each argument and a tab at an interactive shell on a terminal, and prints what the shell shows.
TYPIST = """
import os, pty, sys
shell, setup, *lines = sys.argv[1:]
pid, terminal = pty.fork()
if not pid:
    os.execvpe("sh", ["sh", "-c", shell], os.environ | {"TERM": "dumb"})
os.write(terminal, f"{setup}; echo REA''DY\\n".encode())
def read_until(mark, shown=b""):
    while mark not in shown:
        shown += os.read(terminal, 4096)
    return shown.decode()
read_until(b"READY")
for line in lines:
    os.write(terminal, f"{line}\\t\\x01echo TYPED''= \\x05\\necho DO''NE\\n".encode())
    print(read_until(b"DONE").partition("TYPED= ")[2].splitlines()[0])
"""
SHELLS = {
    "bash": ("bash --norc -i", ". /usr/share/bash-completion/bash_completion"),
    # Without that style, zsh takes a tab for pasted text if more input is waiting.
    "zsh": ("zsh -f -i", "bindkey -e; autoload -U compinit; compinit -u; zstyle '*' insert-tab false"),
}


def test_man_and_the_tab_key(host):
    follow(host, "Install the .deb")
    assert "jsvd-doctor(1)" in host.must("man", "jsvd") and "on_failure" in host.must("man", "jsvshim")
    assert "jsvd-why (1)" in host.shell("mandb -q; apropos jsvd")
    wanted = {
        "jsvd doc": "jsvd doctor",
        "jsvd policy roll": "jsvd policy rollback",
        "jsvd drain of": "jsvd drain off",
        "jsvd check --side cl": "jsvd check --side client",
        "jsvd init --dest": "jsvd init --destdir",
        "jsvd lint -c /usr/share/jsvd/policy.s": "jsvd lint -c /usr/share/jsvd/policy.schema.json",
        "qwhy --ch": "qwhy --check",
    }
    for shell, setup in SHELLS.values():
        typed = host.must("python3", "-c", TYPIST, shell, setup, *wanted, timeout=120)
        assert [line.strip() for line in typed.splitlines()] == list(wanted.values())


def receive_wheels(host, wheel):
    """It and the libraries that it needs, since the host has no network."""
    python = host.must("python3", "-V").split()[1]
    with open_directory() as wheels:
        download = ["download", "--only-binary=:all:", "--python-version", python, "-d", wheels, wheel]
        subprocess.run([*PIP, *download], check=True)
        host.receive(*wheels.iterdir())


def test_the_wheel_needs_no_compiler(host):
    (wheel,) = ROOT.glob("dist/*.whl")
    receive_wheels(host, wheel)
    host.start()
    host.set_up_editor("/opt/jsvd/bin/jsvshim")
    steps = manual()["Install in a virtual environment"]
    host.shell(steps.replace("pip install .", f"pip install --no-index --find-links . {wheel.name}"))
    follow(host, "Write the files")
    follow(host, "Start the service")
    assert "0 errors" in follow(host, "Connect Grid Engine")
    job = host.submit("-b", "y", "true")
    assert f'Job {job} ("true") was accepted' in host.must("/opt/jsvd/bin/qwhy", job)


def install_release(host):
    """As its own manual says, but from wheels, since the host has no compiler and no network."""
    with open_directory() as scratch:
        source, wheels = scratch / "source", scratch / "wheels"
        source.mkdir()
        subprocess.run(f"git archive {RELEASE} | tar -xC {source}", shell=True, cwd=ROOT, check=True)
        subprocess.run([*PIP, "wheel", "--no-deps", "-w", wheels, source], check=True)
        receive_wheels(host, *wheels.iterdir())
        blocks = re.findall(r"(?s)```sh\n(.*?)```", (source / "docs/install.md").read_text())
    host.set_up_editor("/opt/jsvd/bin/jsvshim")
    printed = host.shell("".join(blocks[:4]).replace("pip install .", "pip install --no-index *.whl"))
    assert "0 errors" in printed and host.must("jsvd", "--version").split()[-1] == "0.1.0"


def test_a_changeover_from_the_release_loses_no_job_and_removal_warns(host):
    host.start()
    host.shell("groupadd staff2; useradd -M eve\n" + "".join(f"useradd -MG staff2 {one}\n" for one in USERS))
    install_release(host)
    host.must("cp", POLICY, "/etc/jsvd/starter.toml")
    host.write(UNIT, host.path(UNIT).read_text().replace("LimitNOFILE=4096", "LimitNOFILE=5000"))
    host.must("systemctl", "daemon-reload")
    early = host.submit("-N", "early", "-b", "y", "true", user="eve")
    wait_for(lambda: "early" in host.run("jsvd", "why", early).stdout, "the job's history")
    host.must("jsvd", "drain", "on", "--message", "Closed for works", "--except-group", "staff2")
    configuration = host.must("qconf", "-sconf")

    with Traffic(host).running() as traffic:
        policy, daemon = host.path(POLICY).read_text(), host.unit("MainPID")
        shim_pids, socket = (
            host.must("pgrep", "-x", "jsvshim"),
            host.path("/run/jsvd/jsvd.sock").stat().st_ino,
        )
        assert "belongs to another installation" in follow(host, "Install the .deb")
        traffic.pass_some()
        assert host.unit("MainPID") == daemon
        assert package_warnings(host) == [
            f"{UNIT} hides the package's unit.",
            "The command jsvd is /usr/local/bin/jsvd, and not the package's.",
            "/opt/jsvd/bin/jsvshim is not the package's shim",
        ]
        printed = follow(host, "Change over to a package")
        traffic.pass_some()
    steps = manual()["Change over to a package"].splitlines()[2:-1]
    assert "".join(f"  {step}\n" for step in steps) in printed
    assert "has LimitNOFILE=5000" in printed and "0 errors" in printed
    assert package_warnings(host) == ["/opt/jsvd/bin/jsvshim is not the package's shim"]
    assert host.unit("FragmentPath") == "/usr/lib/systemd/system/jsvd.service"
    assert host.path(f"/proc/{host.unit('MainPID')}/cmdline").read_text().startswith("/usr/lib/jsvd/")
    assert f"SGE_QMASTER_PORT={host.port}" in shlex.split(host.unit("Environment"))
    assert host.must("systemctl", "is-enabled", "jsvd.socket", "jsvd.service").split() == ["enabled"] * 2
    assert host.path("/run/jsvd/jsvd.sock").stat().st_ino == socket
    assert (host.path(POLICY).read_text(), host.must("qconf", "-sconf")) == (policy, configuration)

    assert host.must("pgrep", "-x", "jsvshim") == shim_pids and set(shims(host)) == {OLD_SHIM}
    assert "Closed for works" in submit(host, user="eve").stderr
    assert "early" in host.must("jsvd", "why", early)
    accepted = [done.stdout.strip() for *_, done in traffic.results if done.returncode == 0]
    wait_for(lambda: set(accepted) <= logged_jobs(host), "every job to be in the history")
    assert status(host)["history"]["error"] is None
    host.must("jsvd", "lint", "-c", "/etc/jsvd/starter.toml")
    print(f"{len(accepted)} of them accepted and queued, and the others rejected by the policy")

    host.must("jsvd", "drain", "off")
    host.configure(jsv_url="/usr/bin/jsvshim")
    start_shims(host, "/usr/lib/jsvd/jsvshim")
    host.shell("rm -r /opt/jsvd* /etc/systemd/system/*.old; systemctl restart jsvd")
    assert package_warnings(host) == []
    assert "accept" in host.must("qwhy", host.submit("-b", "y", "true", user="eve"), user="eve").lower()

    # From a shell that has not sourced the cell's settings.
    removed = host.must("env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-c", "apt-get purge -y jsvd 2>&1")
    assert (
        "WARNING: jsv_url is still /usr/bin/jsvshim" in removed and "warning: while removing" not in removed
    )
    assert not host.path("/usr/lib/jsvd").exists() and host.run("pgrep", "-u", "jsvd").stdout == ""
    assert host.path(POLICY).read_text() == policy and host.path("/var/lib/jsvd/history.db").exists()


def logged_jobs(host):
    return set(re.findall(r'"job_id": "?(\d+)', host.must("jsvd", "log", "--json", "--limit", "10000")))


def package_warnings(host):
    """The first sentence of each. doctor must find no error."""
    findings = json.loads(host.must("/usr/bin/jsvd", "doctor", "--json"))["findings"]
    texts = [one["text"] for one in findings if (one["check"], one["level"]) == ("package", "warning")]
    return [text.partition(". ")[0] for text in texts]
