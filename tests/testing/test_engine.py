"""The engine that a test stands in for, and what becomes of a line that it would refuse."""

import pytest

from jsvd.testing import QsubError, Site
from tests.rig.common import ROOT

POLICY = """
[[rule]]
name = "mend"
when = "name == '1st'"
set.name = "first"

[[rule]]
name = "refuse"
when = "name == '2nd'"
reject = "No."

[[rule]]
name = "number"
when = "job_id == 3"
reject = "The third."
"""
CLUSTER = ROOT / "tests/data/ocs-cluster/9.2.0pre/cases.snapshot.json"


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


def test_a_line_that_qmaster_refuses_is_an_error_unless_the_policy_refuses_it_or_mends_it_in_time(policy):
    site = Site(policy)
    assert site.submit("-N 1st j", side="client").edits == {"name": "first"}
    assert [site.submit("-N 2nd j", side=side).verdict for side in ("client", "server")] == ["reject"] * 2
    for name, side in (("1st", "server"), ("3rd", "server"), ("3rd", "client")):
        with pytest.raises(QsubError, match="cannot be the job's name"):
            site.submit(f"-N {name} j", side=side)


def test_repeated_jobs_are_numbered(policy):
    assert [Site(policy).submit("j", repeat=n).verdict for n in (1, 3)] == ["accept", "reject"]


def test_the_engine_is_the_policys_or_else_the_snapshots(policy):
    assert Site(policy).submit("-l h_vmem=1T j").verdict == "accept"
    with pytest.raises(QsubError, match="no unit T"):
        Site(policy, CLUSTER).submit("-l h_vmem=1T j")
    policy.write_text(f'[daemon]\nengine = "soge"\n{POLICY}')
    assert Site(policy, CLUSTER).submit("-l h_vmem=1T j").verdict == "accept"
