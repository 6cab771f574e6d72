"""The words of `qwhy --usage`. The engine collapses runs of spaces, so they cannot be a table."""

import math
from collections.abc import Mapping

from jsvd.accounting.recent import OTHER, Totals
from jsvd.job.text import counted, printable
from jsvd.job.values import Duration
from jsvd.policy.schema import UsageSettings

_NAMES_SHOWN = 10
_HOUR, _GIB_HOUR = 3600, 3600 << 30


def usage_lines(by_name: Mapping[str, Totals], settings: UsageSettings) -> list[str]:
    window = float(settings.window)
    span = counted(window / 86400, "day") if window % 86400 == 0 else str(Duration(window))
    when = f" in the last {span}" if window < math.inf else ""
    if not by_name:
        return [f"No job of yours has ended{when}."]
    total = Totals(*map(sum, zip(*by_name.values(), strict=True)))
    lines = [f"{counted(int(total.jobs), 'job', commas=True)} of yours ended{when}."]
    for title, requested, used, unit, size in (
        (f"Memory ({settings.memory})", total.memory_requested, total.memory_used, "GiB-hours", _GIB_HOUR),
        ("Run time", total.time_requested, total.time_used, "hours", _HOUR),
        ("Cores", total.cores_requested, total.cores_used, "core-hours", _HOUR),
    ):
        if requested:
            figures = f"you asked for {_figure(requested / size)} {unit}, and used {_figure(used / size)}"
            lines.append(f" {title}: {figures} ({_share(used, requested)}).")
    if unknown := int(total.memory_unknown):
        jobs = counted(unknown, "job", commas=True)
        lines.append(f" Memory leaves out {jobs} with no request for {settings.memory}, or no reading.")
    ranked = sorted(sorted(by_name.keys() - {OTHER}), key=lambda name: by_name[name].waste(), reverse=True)
    if ranked:
        lines += ["", "By name without its digits, the most unused first:"]
        lines += [f" {printable(name)}: {_shares(by_name[name])}" for name in ranked[:_NAMES_SHOWN]]
        if rest := int(total.jobs - sum(by_name[name].jobs for name in ranked[:_NAMES_SHOWN])):
            lines.append(f" and {counted(rest, 'other job', commas=True)}")
    return lines


def _shares(totals: Totals) -> str:
    shares = [
        f"{_share(used, requested)} of the {what}"
        for what, requested, used in (
            ("memory", totals.memory_requested, totals.memory_used),
            ("time", totals.time_requested, totals.time_used),
            ("cores", totals.cores_requested, totals.cores_used),
        )
        if requested
    ]
    return counted(int(totals.jobs), "job", commas=True) + (f" used {', '.join(shares)}" if shares else "")


def _share(used: float, requested: float) -> str:
    return "under 1%" if 0 < used < requested / 100 else f"{used / requested:.0%}"


def _figure(amount: float) -> str:
    """At least two digits, however small it is."""
    places = max(0, 1 - math.floor(math.log10(amount))) if amount else 0
    return f"{amount:,.{min(places, 6)}f}"
