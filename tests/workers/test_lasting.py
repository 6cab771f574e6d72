"""A mistake in the site's code is not one that a user can cure by trying again."""

from tests.history.tools import text
from tests.rig.daemon import running_daemon

SITE = """
def rule(job, rule):
    if job.name == "returns":
        return True
    raise {"typo": NameError, "outage": ConnectionError}[job.name]
"""


def test_only_a_fault_that_may_pass_says_to_try_again():
    with running_daemon('[[rule]]\nuse = "site.py:rule"', {"site.py": SITE}) as daemon:
        for number, name in enumerate(("returns", "typo", "outage")):
            passing = name == "outage"
            assert ("try again" in daemon.verify(JOB_ID=number, N=name).text) == passing
            assert ("because a rule failed" in text("why", number, daemon=daemon)) != passing
