"""`can-run`: reject a job that the cluster's configuration can never run."""

from datetime import datetime
from weakref import WeakKeyDictionary

from pydantic import Field

from jsvd.cluster.snapshot import Snapshot
from jsvd.expression.dependencies import Dependencies
from jsvd.fit.explanation import by_queue, closed_note, par_note, rejection, slot_list_advice, why_not
from jsvd.fit.quota_starvation import narrowed, starving_quota
from jsvd.fit.quota_usage import full_quotas
from jsvd.fit.request import REQUEST_FIELDS, CannotJudge, Request, request_of
from jsvd.fit.solver import Fit
from jsvd.fit.views import LastingLimits, closed_queues, open_now
from jsvd.job.cache import BoundedCache
from jsvd.job.job import Job, set_slave_queues
from jsvd.policy.context import RuleContext
from jsvd.policy.options import Options
from jsvd.policy.policy import Action
from jsvd.policy.setup import Setup

_MAX_CACHED_NOTES = 1000  # characters, which bounds the cache's memory


class _Options(Options):
    narrow_queues: bool = Field(
        default=False,
        description="Set `-q` to the queues that the job can use, for a parallel job that the scheduler "
        "might otherwise never start.",
    )
    assume_no_par: bool = Field(
        default=False,
        description="Says that the site's users do not use `-par`, so that a job can be rejected because "
        "of its allocation rule on an engine that has that option.",
    )


def build(setup: Setup) -> Action:
    options = setup.options(_Options)
    writes = {"queues", "master_queues"} if options.narrow_queues else set()
    setup.declare(
        Dependencies(reads={*REQUEST_FIELDS, "side"}, writes=writes, cluster=True, needs_cluster=True)
    )
    lasting = LastingLimits(setup.cluster.changing_resources, setup.cluster.temporary_quotas)
    # Users submit many identical jobs, so remember the requests that pass unchanged, with their notes. Each
    # cache is dropped with its snapshot.
    passed: WeakKeyDictionary[Snapshot, BoundedCache[Request, tuple[str, ...]]] = WeakKeyDictionary()

    def can_run(job: Job, rule: RuleContext) -> None:
        if (cluster := rule.cluster) is None:
            rule.explain("Not judged: there is no fresh snapshot of the cluster.")
            return
        try:
            request = request_of(job, may_have_par=not options.assume_no_par)
            if (known := passed.get(cluster)) is None:
                known = passed[cluster] = BoundedCache(1024)
            if (notes := known.get(request)) is not None and not rule.explaining:
                if notes:
                    rule.explain(*notes)
                return
            fit = Fit(lasting.of(cluster), request)
        except CannotJudge as cause:
            rule.explain(f"Not judged, because of {str(cause)[:200]}.")
            return
        if _judge(fit, cluster, job, rule, options.narrow_queues) and not rule.explaining:
            notes = tuple(rule.result.details)
            if fit.is_small and sum(map(len, notes)) < _MAX_CACHED_NOTES:
                known.remember(request, notes)

    return can_run


def _judge(fit: Fit, present: Snapshot, job: Job, rule: RuleContext, narrow: bool) -> bool:
    """Reject the job if it can never run, or else note what may keep it waiting. True if it is left as it is.

    `fit` is to the limits that last, and `present` has them all.
    """
    if rule.explaining:
        rule.explain(*by_queue(fit))
        for name in fit.cluster.index.quotas.ignored:
            rule.explain(f"Not judged: the quota set {name}, which has a filter that jsvd cannot read.")
    if not fit.possible_without_par():
        if not fit.possible():
            reason, advice = rejection(fit, narrow), slot_list_advice(fit, job.side == "client")
            rule.reject(f"{reason} {advice}" if advice else reason)
            return False
        rule.explain(par_note(fit, narrow))
    if fit.cluster is not present and not (today := Fit(present, fit.request)).possible():
        rule.explain(f"It can run, but not now: {why_not(today)}. That is taken to be temporary.")
    elif rule.explaining and (closed := closed_note(fit, narrow)):
        rule.explain(closed)
    edited = _avoid_starvation(fit, job, rule, narrow)
    if (usage := fit.cluster.usage) and (full := full_quotas(fit)):
        moment = datetime.fromtimestamp(usage.taken_at)
        rule.explain(f"It can run, but not now: {'; '.join(full)} (as of {moment:%Y-%m-%d %H:%M:%S}).")
    return not edited


def _avoid_starvation(fit: Fit, job: Job, rule: RuleContext, narrow: bool) -> bool:
    """True if the job's queues were narrowed."""
    if (quota := starving_quota(fit)) is None:
        return False
    danger = f"the scheduler may hold another queue instance's limits against quota {quota}"
    safe = narrowed(fit, checked=narrow or rule.explaining)
    # A list that the rule sets stays with the job, so it includes a closed queue. Advice does not.
    closed = () if narrow else closed_queues(fit.cluster)
    if closed and (safe is None or any(entry.partition("@")[0] in closed for entry in safe.queues)):
        safe = narrowed(Fit(open_now(fit.cluster), fit.request), checked=False) or safe
    if safe is None:
        rule.explain(f"It may wait for ever: {danger}, and no short list of queues avoids that.")
    elif narrow:
        set_slave_queues(job, safe.queues)
        job.master_queues = safe.master_queues
        rule.explain(f"Given only the queues that fit, since {danger}.")
        return True
    else:
        queues = ",".join(safe.queues)
        rule.explain(f"It may wait for ever: {danger}. Use -q {queues}, or set narrow_queues for this rule.")
    return False
