"""Without the history, a rejection that the policy's own edits may have caused is doubt, and no finding."""

import time

import pytest

from jsvd.cluster.snapshot import load_snapshot
from jsvd.queued.finding import Report
from jsvd.queued.left_out import left_out_rules
from jsvd.queued.queued_job import QueuedJob
from jsvd.queued.violations import Violations
from tests.rig.common import ROOT
from tests.rig.policy import policy_of

LIMIT = 'when = "l.h_rt > \'24h\'"\nreject = "No."'
SUBMITTED = 1798277917  # 2026-12-26 09:38:37 UTC
LONG = {"l_hard": "h_rt=360000"}
SPARED = LIMIT + "\n[[exception]]\nrules = '*'\nreason = 'Thesis.'\n"
# The rules, the job as qstat shows it, and what the scan makes of it.
CASES = [
    ([LIMIT], LONG, "violates"),
    ([LIMIT], {"l_hard": "h_rt=60"}, "fine"),
    (['default.l.h_rt = "1h"', LIMIT, 'default.l.h_vmem = "1G"'], LONG, "violates"),
    ([LIMIT, "when = 'interactive'\nset.l.h_rt = '8h'"], LONG, "violates"),
    ([LIMIT, 'set.l.h_rt = "{l.h_rt * 10}"'], LONG, "doubt"),
    ([LIMIT, "when = \"l.h_rt < '1h'\"\nset.l.h_rt = '100h'"], LONG, "doubt"),
    (['set.l.h_rt = "{l.h_rt * 2}"', LIMIT], {"l_hard": "h_rt=72000"}, "doubt"),
    (
        ["let.asked = 'queues'\nset.queues = 'a.q'", "when = 'let.asked'\nreject = 'No.'"],
        {"q_hard": "a.q"},
        "doubt",
    ),
    (["when = 'not project'\nset.project = 'vip'\naccept = true", LIMIT], LONG | {"P": "vip"}, "doubt"),
    (["when = 'not project'\nreject = 'No.'", "unset = ['project']"], {}, "doubt"),
    (["when = 'project'\nreject = 'No.'", "unset = ['project']"], {"P": "a"}, "violates"),
    (["when = \"'VIP' in env\"\naccept = true", LIMIT], LONG, "doubt"),
    (["when = \"'VIP' in env\"\nnote = 'Hello.'", LIMIT], LONG, "violates"),
    (["when = 'past.jobs >= 10'\naccept = true", LIMIT], LONG, "doubt"),
    (["when = 'not past.jobs'\nreject = 'No.'"], {}, "fine"),
    ([LIMIT + "\nmode = 'audit'"], LONG, "fine"),
    ([LIMIT + "\nmode = 'warn'"], LONG, "fine"),
    ([LIMIT + "\nmode = 'warn'\nenforce_when = \"user == 'root'\""], LONG, "violates"),
    ([SPARED + "users = 'root'"], LONG, "fine"),
    ([SPARED + "users = 'alice'"], LONG, "violates"),
    ([SPARED + "groups = 'root'"], LONG, "fine"),
    ([SPARED + "groups = 'staff'"], LONG | {"USER": "no-such-user"}, "doubt"),
    ([SPARED + "projects = 'big'"], LONG | {"P": "big"}, "fine"),
    ([SPARED + "users = 'root'\nuntil = 2026-12-26T09:39:00Z"], LONG, "fine"),  # just after the submission
    ([SPARED + "users = 'root'\nuntil = 2026-12-26T09:38:00Z"], LONG, "violates"),
    ([LIMIT + "\nmode = 'warn'\nenforce_when = \"now >= '2026-12-28 00:00'\""], LONG, "fine"),
    ([LIMIT.replace("reject", "defer")], LONG, "fine"),
    (["when = \"'staff' in groups\"\naccept = true", LIMIT], LONG | {"USER": "no-such-user"}, "doubt"),
]


@pytest.mark.parametrize(("rules", "params", "expected"), CASES)
def test_a_finding_needs_certainty(rules, params, expected):
    policy = policy_of("".join(f"[[rule]]\n{rule}\n" for rule in rules))
    assert judged(policy, params) == expected


def judged(policy, params):
    params = {"CONTEXT": "server", "USER": "root", "GROUP": "root", "N": "job"} | params
    report = Report(time.time())
    violations = Violations(policy, load_snapshot(ROOT / "examples/cluster.json"), lambda ids: {}, report)
    violations.add(QueuedJob(1, SUBMITTED, 0, params, (), False, False, False, (), ""))
    violations.finish()
    return "violates" if report.findings else "doubt" if report.doubts else "fine"


VIP = "[[rule]]\nwhen = \"'VIP' in env\"\naccept = true\n"
RULE = f"[[rule]]\nname = 'limit'\n{LIMIT}\n"
INCLUDE = "[[rule]]\ninclude = 'part.toml'\n"


@pytest.mark.parametrize(
    ("main", "part", "expected"),
    [
        (INCLUDE + RULE, VIP, "violates"),
        (INCLUDE, VIP + RULE, "doubt"),
        (VIP + INCLUDE, RULE, "doubt"),
        (INCLUDE + "when = \"user == 'root'\"", RULE, "violates"),
        (INCLUDE + "when = \"user == 'alice'\"", RULE, "fine"),
        (INCLUDE + "when = \"'VIP' not in env\"", RULE, "fine"),
        (f"[[rule]]\nlet.plain = \"'VIP' not in env\"\n{INCLUDE}when = 'let.plain'", RULE, "fine"),
    ],
)
def test_an_include_reaches_as_far_as_at_submission(main, part, expected):
    assert judged(policy_of(main, {"part.toml": part}), LONG) == expected


def test_can_run_is_left_out_because_it_reads_the_cluster():
    policy = policy_of('[[rule]]\nname = "fit"\nuse = "can-run"')
    assert left_out_rules(policy)["fit"].startswith("reads the cluster")
