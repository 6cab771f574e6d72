"""What leaves no trace but in the daemon's log."""

import asyncio
import json
import logging
import time

from jsvd.cluster.cell import Cell
from jsvd.daemon.cluster import ClusterWatcher
from jsvd.daemon.decision_log import log_decision
from tests.rig.offline_cluster import offline_snapshot
from tests.rig.policy import decide, policy_of


def test_a_rule_in_warn_mode_that_only_edits_is_logged(caplog):
    rules = [
        'name = "cap"\nset.l.h_rt = "1h"',
        'name = "idle"\nset.name = "job.sh"',
        'name = "no"\nreject = "No."',
    ]
    policy = policy_of("".join(f'[[rule]]\nmode = "warn"\n{rule}\n' for rule in rules))
    with caplog.at_level(logging.INFO):
        log_decision(decide(policy, "job.sh"), policy)
    edit, refusal = (message.partition(": ")[2] for message in caplog.messages)
    assert edit.startswith("warn: rule cap would correct: l.h_rt") and refusal == "rule no: No."


def test_a_failure_to_read_the_occupancy_is_logged_once_and_so_is_its_end(caplog):
    watcher = ClusterWatcher(Cell(), 60, 15)
    watcher.snapshot = offline_snapshot()
    for problem in ({"occupancy_error": "qhost failed"},) * 2 + ({},) * 2:
        document = {"taken_at": time.time(), "queues": {}, "quotas": []} | problem
        watcher._ask_child = lambda topic, document=document: asyncio.sleep(0, json.dumps(document).encode())
        with caplog.at_level(logging.INFO):
            asyncio.run(watcher._refresh("usage"))
    failed, recovered = caplog.messages
    assert failed.endswith("qhost failed") and recovered.endswith("can be read again")
