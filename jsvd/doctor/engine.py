"""Whether the policy's `engine` is the cell's."""

from collections.abc import Iterator

from jsvd.doctor.finding import Finding, error, ok, warning
from jsvd.job.dialect import Dialect, dialect_named
from jsvd.policy.policy import Policy


def check_engine(policy: Policy, actual: Dialect) -> Iterator[Finding]:
    stated = dialect_named(policy.daemon.engine)
    says, fix = f'The policy says engine = "{stated.name}"', f'Write engine = "{actual.name}" under [daemon].'
    this = actual.name if actual.banner else "another engine"
    if not stated.covers(actual.name):
        # After an upgrade of the engine that changes nothing for jsvd, no job is at risk.
        level = warning if _take_same_replies(stated, actual) else error
        yield level("engine", f"{says}, but this is {this}.", fix)
    elif actual.binding_needs_empty_list and _may_bind(policy) and not stated.family:
        text = f"{says}. If a rule binds a job that has no -l or -q, {this} refuses the job"
        if policy.cluster:
            yield warning("engine", f"{text} whenever there is no fresh snapshot.", fix)
        else:
            level = error if "binding" in policy.dependencies.writes else warning
            yield level("engine", f"{text}. Other jobs are left unbound.", fix)
    elif stated.banner:
        yield ok("engine", f"{says}, and this is {this}.")


def _take_same_replies(one: Dialect, other: Dialect) -> bool:
    return one.family == other.family and one.binding_options == other.binding_options and bool(one.family)


def _may_bind(policy: Policy) -> bool:
    return "binding" in policy.dependencies.writes or policy.dependencies.site_code
