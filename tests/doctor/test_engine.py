"""The policy's `engine` against the banner of the cell's qconf."""

import tomllib
from pathlib import Path

import pytest

from jsvd.doctor.engine import check_engine
from jsvd.install.starter import starter_policy
from jsvd.job.dialect import dialect_named, engine_of_banner
from tests.rig.policy import policy_of

BANNERS = {
    "SGE 8.1.9": "soge",
    "OCS 9.0.13": "ocs-9.0",
    "GCS 9.1.4": "ocs-9.1",
    "OCS 9.2.0prealpha": "ocs-9.2",
    "OCS 10.0.0": "ocs",
    "UGE 8.6.3": "univa",
    "GE 6.2u5": "auto",
}


def findings(policy, banner):
    return list(check_engine(policy_of(policy), dialect_named(engine_of_banner(banner))))


@pytest.mark.parametrize(("banner", "name"), BANNERS.items())
def test_what_init_writes_is_what_doctor_wants(banner, name):
    policy = starter_policy({}, engine_of_banner(banner), "root", Path("/run/s"))
    assert tomllib.loads(policy)["daemon"]["engine"] == name
    assert all(finding.level == "ok" for finding in findings(f'{policy}[[rule]]\nuse = "bind"', banner))


@pytest.mark.parametrize(
    ("stated", "banner", "level"),
    [
        ("ocs", "OCS 9.0.13", "ok"),
        ("ocs", "OCS 9.2.0prealpha", "ok"),
        ("ocs-9.1", "OCS 9.2.0prealpha", "warning"),
        ("ocs-9.2", "OCS 10.0.0", "warning"),
        ("ocs-9.0", "GCS 9.1.4", "error"),
        ("ocs-9.1", "OCS 9.0.13", "error"),
        ("ocs-9.0", "SGE 8.1.9", "error"),
        ("ocs", "SGE 8.1.9", "error"),
        ("soge", "UGE 8.6.3", "error"),
        ("soge", "GE 6.2u5", "error"),
    ],
)
def test_a_setting_is_an_error_only_where_jobs_would_be_treated_wrongly(stated, banner, level):
    (found,) = findings(f'daemon.engine = "{stated}"', banner)
    assert found.level == level
    assert level == "ok" or found.fix == f'Write engine = "{BANNERS[banner]}" under [daemon].'


def test_binding_on_9_0_needs_the_setting_or_a_snapshot():
    policy = '[[rule]]\nset.binding = "linear:1"\n'
    (found,) = findings(policy, "OCS 9.0.13")
    assert found.level == "error" and "refuses the job" in found.text and '"ocs-9.0"' in found.fix
    (found,) = findings(f"{policy}[cluster]", "OCS 9.0.13")
    assert found.level == "warning" and "refuses the job whenever there is no fresh snapshot" in found.text
    assert findings(policy, "GCS 9.1.4") == []
    assert findings(f'{policy}[daemon]\nengine = "ocs"', "OCS 9.0.13")[0].level == "ok"
