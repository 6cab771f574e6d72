"""The units, as systemd's own tools check them."""

import subprocess

import pytest

from tests.rig.common import ROOT
from tests.rig.daemon import jsvd

pytestmark = pytest.mark.system


@pytest.fixture(params=["/etc/jsvd/policy.toml", '/srv/my "site" 100%/$HOME\\.toml'])
def units(scratch, request):
    done = jsvd("init", "--no-cluster", "--destdir", scratch, "-c", request.param)
    assert done.returncode == 0, done.stderr
    return scratch / "etc/systemd/system"


def analyze(*args):
    return subprocess.run(["systemd-analyze", *map(str, args)], capture_output=True, text=True)


def test_the_written_units_pass_verify_without_a_word(units):
    done = analyze("verify", "--recursive-errors=no", units / "jsvd.socket", units / "jsvd.service")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_service_is_exposed_by_2_5_at_most(units):
    for unit in (units / "jsvd.service", ROOT / "deploy/systemd/jsvd.service"):
        done = analyze("security", "--offline=true", "--threshold=25", unit)
        assert done.returncode == 0 and "Overall exposure level" in done.stdout, done.stdout + done.stderr
