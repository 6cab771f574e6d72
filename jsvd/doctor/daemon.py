"""Checks the daemon's status report, and that the daemon runs this policy."""

from collections.abc import Iterator
from typing import Any

from jsvd.doctor.finding import Finding, error, ok, warning
from jsvd.job.text import counted
from jsvd.policy.policy import Policy

_LOG = "See its log: journalctl -u jsvd"
_NO_CSP_KEY = "can't set CA chain file"  # in the error of Grid Engine's programs


def check_policy(policy: Policy, status: dict[str, Any] | None) -> Iterator[Finding]:
    rules = counted(len(policy.rules), "rule")
    yield ok("policy", f"{policy.path} loads: {rules}, revision {policy.revision}.")
    for diagnostic in policy.warnings:
        yield warning("policy", str(diagnostic), "Unless you intend that, change the policy and reload.")
    if status and status["revision"] != policy.revision and not status.get("rolled_back"):
        text = f"The daemon runs revision {status['revision']} of {status['policy']}, not this one."
        yield warning("policy", text, "Load it: jsvd reload")
    if policy.audit:
        fix = 'When you agree with `jsvd log`, write mode = "enforce" and reload.'
        yield warning("policy", "It is in audit mode: every job is accepted unchanged.", fix)


def check_daemon(status: dict[str, Any]) -> Iterator[Finding]:
    revision, fix = status["revision"], "Fix the mistakes that `jsvd reload` prints."
    if status.get("fallback"):
        text = f"Its policy did not load, so it started from the last one in force, revision {revision}."
        yield error("daemon", text, fix)
    elif not status["last_reload_successful"]:
        yield error("daemon", f"The last reload failed, so revision {revision} stays in force.", fix)
    if status.get("rolled_back"):
        text = f"It runs revision {revision} by a rollback, and not {status['policy']}."
        yield warning("daemon", text, "When that file is right, end the rollback: jsvd reload")
    if problem := status.get("revisions_error"):
        fix = f"Check the free space and the permissions in {status['state_dir']}."
        yield warning("daemon", f"The policy in force is not stored: {problem}.", fix)
    if drain := status["drain"]:
        yield warning("daemon", f"It is draining: {drain['reason']}", "End the drain: jsvd drain off")
    for name, lookup in status["lookups"].items():
        fix = f"Check [lookup.{name}]. It runs as the daemon's user, in the service's sandbox."
        yield from _freshness(f"The lookup {name}", lookup, fix)
    if status["cluster"]:
        fix = "Give the daemon its cell: under [cluster], or by SGE_ROOT and SGE_CELL in jsvd.service."
        if _NO_CSP_KEY in (status["cluster"]["error"] or ""):
            fix = (
                "This cell uses CSP: make a key for the daemon's user with sge_ca. See docs/secured-cells.md."
            )
        yield from _freshness("The cluster snapshot", status["cluster"], fix)
    for name, pool in status["workers"].items():
        if count := pool["restarts"]:
            yield warning("daemon", f"Workers of {name} replaced since the last reload: {count}.", _LOG)
    if problem := status["history"]["error"]:
        fix = f"Check the free space and the permissions in {status['state_dir']}."
        yield warning("daemon", f"The history is failing: {problem}", fix)
    if problem := status["metrics_error"]:
        fix = "Free that port, or change metrics under [daemon] and restart."
        yield warning("daemon", f"{problem}.", fix)


def _freshness(subject: str, state: dict[str, Any], fix: str) -> Iterator[Finding]:
    cause = f": {state['error']}" if state["error"] else "."
    if not state["usable"]:
        problem = "never loaded" if state["age"] is None else "is too old"
        yield error("daemon", f"{subject} {problem}{cause}", fix)
    elif state["error"]:
        yield warning("daemon", f"{subject} is {state['age']:.0f} s old, and its refresh fails{cause}", fix)
