"""The report of what finished jobs asked for and used, as plain data. docs/usage.md describes its keys."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

from jsvd.accounting.meter import Meter
from jsvd.accounting.reader import Reader
from jsvd.accounting.sums import Selection, Summary, Sums, summarise, total

Report = dict[str, Any]
Row = dict[str, Any]

_HOUR = 3600
_GIB_HOUR = _HOUR * 2**30
# Each kind of period: the most days that it is used for, and the name of the one that holds a day.
_PERIODS: dict[str, tuple[int, Callable[[date], str]]] = {
    "day": (62, str),
    "week": (2 * 366, lambda day: str(day - timedelta(day.weekday()))),
    "month": (8 * 366, lambda day: f"{day:%Y-%m}"),
    "year": (date.max.toordinal(), lambda day: str(day.year)),
}


def usage_report(reader: Reader, meter: Meter, selection: Selection) -> Report:
    """Raises AccountingError."""
    summary = Summary()
    for part in reader.map(lambda runs: summarise(runs, meter, selection)):
        summary.add(part)
    reader.require_records()
    period, by_time = _by_time(summary.by_day)
    return {
        "by": selection.by,
        "user": selection.user,
        "first": summary.first if by_time else None,
        "last": summary.last if by_time else None,
        "total": _figures(total(summary.by_day.values())),
        "rows": [{"key": key, **_figures(sums)} for key, sums in summary.ranked()],
        "others": _figures(summary.folded) if summary.folded.jobs else None,
        "period": period,
        "by_time": by_time,
        "jobs_by_share_used": {"memory": summary.memory_bands, "time": summary.time_bands},
        "other_memory_requests": dict(summary.other_memory.most_common(5)),
        "never_started": summary.never_started,
        "unfinished_parallel_jobs": reader.unfinished,
        "lines": reader.tally.lines,
        "skipped": [
            {"cause": cause, "lines": count, "first": reader.tally.locations[cause]}
            for cause, count in reader.tally.skipped.most_common()
        ],
        "unreadable": [{"file": file, "cause": cause} for file, cause in reader.unreadable.items()],
    }


def _figures(sums: Sums) -> Row:
    return {
        "jobs": int(sums.jobs),
        "core_hours": sums.slot_time / _HOUR,
        "cpu_hours": sums.cpu / _HOUR,
        "memory_requested_gib_hours": sums.memory_requested / _GIB_HOUR,
        "memory_used_gib_hours": sums.memory_used / _GIB_HOUR,
        "hours_requested": sums.time_requested / _HOUR,
        "hours_used": sums.time_used / _HOUR,
        "slot_hours_requested": sums.slot_time_requested / _HOUR,
        "slot_hours_used": sums.slot_time_used / _HOUR,
        "run_hours": sums.runtime / _HOUR,
        "core_hours_with_cpu_reading": sums.slot_time_with_reading / _HOUR,
        "jobs_without_memory_request": int(sums.no_memory_request),
        "jobs_without_memory_reading": int(sums.no_memory_reading),
        "jobs_without_time_request": int(sums.no_time_request),
        "jobs_without_cpu_reading": int(sums.no_cpu_reading),
    }


def _by_time(by_day: dict[date, Sums]) -> tuple[str, list[Row]]:
    """The kind of period, and every one of them from the first job to the last."""
    if not by_day:
        return "day", []
    first = min(by_day)
    days = (max(by_day) - first).days + 1
    kind, name_of = next((kind, name_of) for kind, (most, name_of) in _PERIODS.items() if days <= most)
    periods: dict[str, list[Sums]] = defaultdict(list)
    for day in (first + timedelta(after) for after in range(days)):
        periods[name_of(day)] += [by_day[day]] if day in by_day else []
    return kind, [{"period": name, **_figures(total(sums))} for name, sums in periods.items()]
