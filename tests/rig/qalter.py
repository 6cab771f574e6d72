"""What qalter was recorded to let through on Open Cluster Scheduler."""

import json

from tests.rig.common import ROOT

# 9.1 has no recording of its own. tests/cell/test_doctor.py shows that it behaves as 9.2 does.
RECORDINGS = {"ocs-9.0": "9.0.13", "ocs-9.1": "9.2.0pre", "ocs-9.2": "9.2.0pre"}


def recorded_changes(engine):
    """Each has a `jsv_allowed_mod`, the options of a `qalter`, and its exit status as `rc`."""
    path = ROOT / "tests/data/ocs" / RECORDINGS[engine] / "qalter.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()]
