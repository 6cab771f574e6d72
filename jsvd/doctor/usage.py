"""Whether the daemon has fresh usage, and counts memory as the cell does."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from jsvd.accounting.meter import is_per_slot
from jsvd.doctor.finding import Finding, ok, warning
from jsvd.job.draft import Complex
from jsvd.job.text import counted

if TYPE_CHECKING:  # `jsvd status` imports this, and does not load a policy
    from jsvd.policy.policy import Policy


def check_usage(status: dict[str, Any]) -> Iterator[Finding]:
    """Only warnings, since no job fails for want of usage."""
    if not (usage := status.get("usage")):
        return
    path, cause, skipped = usage["accounting"], usage["error"], sum(usage["skipped"].values())
    if not usage["usable"]:
        cause = cause or f"{path} has not been read to its end{' yet' if usage['age'] is None else ' lately'}"
        yield warning("usage", f"There is no fresh usage, so `past` is absent: {cause}.", usage_fix(usage))
    elif cause:
        text = f"The usage is {usage['age']:.0f} s old, and its refresh fails: {cause}."
        yield warning("usage", text, usage_fix(usage))
    elif skipped > usage["lines"] / 2:
        text = f"Of {counted(usage['lines'], 'line', commas=True)} in {path}, {skipped:,} cannot be used."
        yield warning("usage", text, "Check accounting under [usage]. `jsvd usage` gives the causes.")
    else:
        yield ok(
            "usage", f"The daemon follows {path}: {counted(usage['kinds'], 'kind', commas=True)} of job."
        )
    for rotated, cause in usage["unreadable"].items():
        fix = "Let the daemon's user read rotated files too, and restart the daemon."
        yield warning("usage", f"The jobs in {rotated} are left out: {cause}.", fix)


def check_per_slot(policy: "Policy", complexes: Mapping[str, Complex]) -> Iterator[Finding]:
    usage = policy.usage
    if (
        usage
        and usage.per_slot is None
        and policy.cluster is None
        and not is_per_slot(usage.memory, complexes)
    ):
        text = f"The cell does not count {usage.memory} for each slot, but with no snapshot jsvd does."
        yield warning("usage", text, "Write per_slot = false under [usage].")


def usage_fix(usage: dict[str, Any]) -> str:
    """What to do when the `usage` of a status is not usable, or has an error."""
    cause = usage["error"] or ""
    if not cause:
        return "A large file takes a minute or two after a start. If it lasts, check the file's server."
    if "No such file" in cause and usage["accounting"].startswith(("/tmp/", "/var/tmp/")):
        return "Keep the file outside /tmp and /var/tmp: jsvd.service has its own (PrivateTmp)."
    if "No such file" in cause:
        return "Set accounting under [usage]. A new cell has no such file until its first job ends."
    if "Permission denied" in cause:
        return (
            "Let the daemon's user read the file and enter its directories. If a group may, add "
            "SupplementaryGroups=GROUP with `systemctl edit jsvd`."
        )
    return "Check accounting under [usage], and the daemon's log: journalctl -u jsvd"
