"""`can-run`: reject a job that the cluster's configuration can never run."""

from datetime import datetime

from jsvd.cluster.account import by_queue, rejection
from jsvd.cluster.crowding import full_quotas
from jsvd.cluster.fit import Fit
from jsvd.cluster.request import Unmodelled, request_of
from jsvd.cluster.starving import narrowed, starving_quota
from jsvd.job.job import Job
from jsvd.policy.options import Options
from jsvd.policy.policy import Action
from jsvd.policy.rule import Rule
from jsvd.policy.setup import Setup


class _Options(Options):
    narrow_queues: bool = False


def build(setup: Setup) -> Action:
    options = setup.options(_Options)
    setup.need("cluster")
    if options.narrow_queues:
        setup.writes.update(("queues", "master_queues"))

    def can_run(job: Job, rule: Rule) -> None:
        if rule.cluster is None:
            rule.explain("Not judged: there is no fresh snapshot of the cluster.")
            return
        try:
            fit = Fit(rule.cluster, request_of(job))
        except Unmodelled as doubt:
            rule.explain(f"Not judged, because of {str(doubt)[:200]}.")
            return
        if rule.explaining:
            rule.explain(*by_queue(fit))
        if not fit.possible():
            rule.reject(rejection(fit, options.narrow_queues))
            return
        if options.narrow_queues or rule.explaining:
            _avoid_starving(fit, job, rule, options.narrow_queues)
        if rule.cluster.usage and (full := full_quotas(fit)):
            moment = datetime.fromtimestamp(rule.cluster.usage.taken_at)
            rule.explain(f"It can run, but not now: {'; '.join(full)} (as of {moment:%Y-%m-%d %H:%M:%S}).")

    return can_run


def _avoid_starving(fit: Fit, job: Job, rule: Rule, narrow: bool) -> None:
    if (quota := starving_quota(fit)) is None:
        return
    danger = f"the scheduler may hold another queue instance's limits against quota {quota}"
    if (safe := narrowed(fit)) is None:
        rule.explain(f"It may wait for ever: {danger}, and no short list of queues avoids that.")
    elif narrow:
        job.queues, job.master_queues = safe.queues, safe.master_queues
        rule.explain(f"Given only the queues that fit, since {danger}.")
    else:
        queues = ",".join(safe.queues)
        rule.explain(f"It may wait for ever: {danger}. Use -q {queues}, or set narrow_queues for this rule.")
