"""What earlier releases stored. Add a directory for each new format, and never change an old one."""

import json
import shutil

import pytest

from tests.rig.common import ROOT
from tests.rig.daemon import running_daemon


@pytest.mark.parametrize("state", sorted(ROOT.glob("tests/data/state-*")), ids=lambda path: path.name)
def test_a_stored_state_directory_opens_whole(state):
    with running_daemon('history.max_age = "INFINITY"') as daemon:
        daemon.stop()
        shutil.rmtree(daemon.state_dir)
        shutil.copytree(state, daemon.state_dir)
        daemon.start()
        assert "set the run time limit (-l h_rt) to 1:00:00" in daemon.command("why", 1).stdout
        assert "At most a week." in daemon.command("why", 2).stdout
        drain = json.loads(daemon.command("status", "--json").stdout)["drain"]
        assert (drain["message"], drain["except_groups"]) == ("Back soon", ["staff"])
