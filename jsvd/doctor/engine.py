"""Whether the policy's `engine` is the cell's."""

from collections.abc import Iterator
from dataclasses import astuple, replace

from jsvd.doctor.finding import Finding, error, ok, warning
from jsvd.job.dialect import Dialect, dialect_named
from jsvd.policy.policy import Policy


def check_engine(policy: Policy, actual: Dialect) -> Iterator[Finding]:
    stated = dialect_named(policy.daemon.engine)
    says, fix = f'The policy says engine = "{stated.name}"', f'Write engine = "{actual.name}" under [daemon].'
    this = actual.name if actual.banner else "another engine"
    if not stated.covers(actual.name):
        # After an upgrade of the engine that changes nothing for jsvd, no job is at risk.
        level = warning if _alike(stated, actual) else error
        yield level("engine", f"{says}, but this is {this}.", fix)
    elif stated is not actual and actual.binding_needs_empty_list and _may_bind(policy):
        yield warning("engine", f"{says}. Rules can bind a job on {this} only if it names that version.", fix)
    elif stated.banner:
        yield ok("engine", f"{says}, and this is {this}.")


def _alike(one: Dialect, other: Dialect) -> bool:
    return astuple(replace(one, name=other.name, banner=other.banner)) == astuple(other)


def _may_bind(policy: Policy) -> bool:
    return "binding" in policy.dependencies.writes or policy.dependencies.site_code
