"""A quick look for faults in a policy's JSVs, for `jsvd lint`."""

import contextlib
from dataclasses import replace

from jsvd.analysis.compare.pair import PolicyPair
from jsvd.analysis.compare.report import report_of
from jsvd.analysis.compare.run import Comparison
from jsvd.analysis.jsv_policy import jsv_rules
from jsvd.analysis.process_pool import ProcessPool
from jsvd.policy.policy import Policy
from jsvd.process.forks import OutOfTime

_JOBS, _SECONDS, _SHOWN = 500, 3.0, 5


def jsv_faults(policy: Policy) -> list[str]:
    """Each JSV gets generated jobs, alone, beside a policy with no rules. Raises PolicyError."""
    warnings = []
    for rule in jsv_rules(policy):
        if rule.when or rule.each or rule.lets or rule.gates:
            continue  # it is not meant for every job, and its condition may need the rules above
        alone, empty = (replace(policy, rules=rules, lookups={}) for rules in ([rule], []))
        comparison = Comparison(PolicyPair(alone, empty, None, "server", rule.timeout), _JOBS)
        comparison.findings.kinds = ("fault",)
        with ProcessPool(comparison.pair.running, 1, _SECONDS) as pool, contextlib.suppress(OutOfTime):
            comparison.run(pool)
        for fault in report_of(comparison)["faults"][:_SHOWN]:
            warnings.append(f"rule {rule.name}: for `{fault['qsub']}`, {fault['fault'].rstrip('.')}.")
    return warnings
