"""What `jsvd doctor` makes of the daemon's status report."""

import pytest

from jsvd.doctor.daemon import check_daemon

HEALTHY = {"revision": "r1", "last_reload_successful": True, "drain": None, "lookups": {}, "workers": {}}
HEALTHY |= {"history": {"error": None}, "metrics_error": None}


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        ("error: commlib error: can't set CA chain file (/var/lib/sgeCA/userkeys/jsvd/cert.pem)", "sge_ca"),
        ("there is no Grid Engine cell at /opt/sge/default", "Give the daemon its cell"),
        (None, "Give the daemon its cell"),
    ],
)
def test_the_fix_for_a_missing_snapshot_follows_its_error(error, fix):
    (finding,) = check_daemon(HEALTHY | {"cluster": {"usable": False, "age": None, "error": error}})
    assert finding.level == "error" and fix in finding.fix
