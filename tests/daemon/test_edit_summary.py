"""The summary of a reduced job is that of the whole job."""

import pytest

from jsvd.daemon.edit_summary import summarise
from tests.rig.policy import decide, policy_of

EDITS = [
    "default.l.h_rt = '1:00:00'\nset.l.h_vmem = '2G'",
    "set.l.h_vmem = '3G'\nunset = ['l.arch']",
    "when = 'max_slots > 4'\nset.max_slots = 4",
    "set.queues = ['a.q']\nset.priority = -3",
    "set.binding = 'linear:2'",
    "set.name = 'x{name}'\nset.ac.site = 'y'",
    "when = 'args'\nset.args = ['a', 'c']",
]
LINES = [
    "job.sh",
    "-l h_rt=60,h_vmem=3G,arch=x job.sh a b",
    "-l h_vmem=3G,h_rt=70 -N other -ac site=x,own=1 job.sh a",
    "-pe smp 2-8 -q b.q -soft -l arch=x job.sh",
    "-pe smp 3-8 -p -3 -t 1-9 job.sh",
]


MORE = {
    "soge": ["-pe smp 3-8 -q b.q -masterq c.q -binding linear:4 job.sh"],
    "ocs-9.1": ["-pe smp 2 -bamount 4 -l h_rt=9 -scope master -l h_vmem=1G -scope slave -l h_vmem=5G job.sh"],
}


@pytest.mark.parametrize("engine", MORE)
def test_it_agrees_with_the_edits_that_check_shows(engine):
    rules = "".join(f"[[rule]]\nname = 'r{n}'\n{edits}\n" for n, edits in enumerate(EDITS))
    policy = policy_of(f"[daemon]\nengine = '{engine}'\n{rules}")
    for line in (LINES + MORE[engine]) * 2:  # the second time from the cache
        decision = decide(policy, line)
        whole = [f"{r.rule}: {'; '.join(map(str, edits))}" for r, edits in decision.edits_by_rule() if edits]
        assert decision.verdict == "correct" and list(summarise(decision)) == whole
