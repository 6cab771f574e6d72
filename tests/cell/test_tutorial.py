"""The tutorial, on the rig's cell and daemon. The tests of the packages follow it from the `.deb`."""

import sys
from pathlib import Path

import pytest

from tests.rig import tutorial
from tests.rig.daemon import jsvd, running_daemon

NEED_THE_PACKAGE = ("Install the packages", "Start a cell", "Start jsvd", "Clean up")


@pytest.mark.not_on("ocs-9.1", "ocs-9.2", reason="a host limits its own slots, so one reason is another")
def test_the_tutorial_prints_what_it_shows(cell, scratch):
    assert jsvd("init", "--destdir", scratch, env=cell.env).returncode == 0
    with running_daemon((scratch / "etc/jsvd/policy.toml").read_text(), env=cell.env) as daemon:
        paths = {"/etc/jsvd": daemon.directory, "/usr/bin/jsvshim": daemon.shim, "/srv/sge": cell.root}
        env = {
            "PATH": f"{Path(sys.executable).parent}:{cell.env['PATH']}",
            "JSVD_POLICY": str(daemon.policy),
            "JSVD_SOCKET": str(daemon.socket),
        }

        def run(script):
            for shown, real in paths.items():
                script = script.replace(shown, str(real))
            return cell.run("bash", "-c", script, env=env, timeout=300)

        tutorial.follow(run, leave_out=NEED_THE_PACKAGE)
