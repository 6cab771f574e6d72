"""One user's past, read from the accounting file with no daemon, for `jsvd check`."""

import contextlib

from jsvd.accounting.follow import Follower
from jsvd.accounting.outcomes_file import LaterVersion, load_outcomes
from jsvd.accounting.past import PastJobs
from jsvd.accounting.settings import accounting_files, meter_for
from jsvd.job.past import PastFinder
from jsvd.policy.policy import Policy


def read_past(policy: Policy, user: str, now: float) -> PastFinder:
    """Of the jobs that had ended by `now`. Raises OSError. The policy must have `[usage]`."""
    assert policy.usage
    window, outcomes = float(policy.usage.window), None
    jobs = PastJobs(meter_for(policy.usage, policy.resources), window)
    with contextlib.closing(Follower(accounting_files(policy), window, user)) as follower:
        for runs in follower.poll(now):
            for run in runs:
                if run.owner == user and run.ended <= now:
                    jobs.learn(run)
    with contextlib.suppress(OSError, ValueError, LaterVersion):  # only root and the daemon may read them
        outcomes = load_outcomes(policy.path.parent / policy.daemon.state_dir)
    return jobs.finder(now, outcomes)
