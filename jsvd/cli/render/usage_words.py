"""What the terminal and the page both say about usage."""

from collections.abc import Iterator
from typing import NamedTuple

from jsvd.accounting.sums import MOST_KEYS
from jsvd.accounting.usage import Report, Row
from jsvd.job.text import counted, local_time


class Quantity(NamedTuple):
    """Something that jobs ask for, and the keys of a row that tell of it."""

    title: str
    unit: str
    requested: str
    used: str
    apart: tuple[str, ...]

    def unused(self, row: Row) -> float:
        return max(0.0, float(row[self.requested] - row[self.used]))

    def share_unused(self, row: Row) -> str:
        """Never a rounded 0% or 100%, which would say that all was used, or nothing."""
        if not row[self.requested]:
            return "-"
        if row[self.used] > row[self.requested] * 1.005:
            return "over"
        share = self.unused(row) / row[self.requested]
        return ">99%" if 0.99 < share < 1 else "<1%" if 0 < share < 0.01 else f"{share:.0%}"

    def figure(self, row: Row, key: str) -> str:
        """A dash where no job could be compared, since that is not zero."""
        return amount(row[key]) if self.compared(row) else "-"

    def compared(self, row: Row) -> int:
        return int(row["jobs"] - sum(row[key] for key in self.apart))


MEMORY = Quantity(
    "Memory",
    "GiB-hours",
    "memory_requested_gib_hours",
    "memory_used_gib_hours",
    ("jobs_without_memory_request", "jobs_without_memory_reading"),
)
TIME = Quantity("Run time", "hours", "hours_requested", "hours_used", ("jobs_without_time_request",))
SLOT_TIME = Quantity("Run time x slots", "slot-hours", "slot_hours_requested", "slot_hours_used", TIME.apart)
CORES = Quantity(
    "Cores", "core-hours", "core_hours_with_cpu_reading", "cpu_hours", ("jobs_without_cpu_reading",)
)
QUANTITIES = (MEMORY, TIME, CORES)

_MEASURES = {"maxvmem": "maxvmem, its peak virtual memory", "rss": "rss, its peak resident memory"}
_SOURCES = {
    "option": "as given",
    "policy": "from the policy's [usage]",
    "snapshot": "from the snapshot",
    "cell": "from the cell's complexes",
    "default": "assumed; see --{option}",
}


def amount(number: float) -> str:
    if 0 < number < 0.01:
        return "<0.01"
    return f"{number:,.0f}" if number >= 100 or not number else f"{number:.{1 if number >= 1 else 2}f}"


def jobs(count: int) -> str:
    return counted(count, "job", commas=True)


def scope(report: Report) -> str:
    whose = f" of {report['user']}" if report["user"] is not None else ""
    if not report["total"]["jobs"]:
        records = counted(report["lines"], "record", commas=True)
        return f"No finished job{whose} was found among {records}."
    first, last = (local_time(report[key], seconds=False) for key in ("first", "last"))
    span = f"at {first}" if first == last else f"from {first} to {last}"
    return f"{jobs(report['total']['jobs'])}{whose} that ended {span}."


def leading(report: Report) -> Quantity:
    """What decides the order of the rows."""
    ranked = (MEMORY, CORES, TIME)
    return next((one for one in ranked if any(map(one.unused, report["rows"][:1]))), MEMORY)


def remarks(report: Report) -> Iterator[tuple[str, list[str]]]:
    """Headings, each with its lines."""
    sections = {"Counted apart": _apart(report), "Passed over": _passed_over(report), "Basis": _basis(report)}
    for heading, found in sections.items():
        if lines := list(found):
            yield heading, lines


def _apart(report: Report) -> Iterator[str]:
    total, memory = report["total"], report["basis"]["memory"]
    lacks = {
        "jobs_without_memory_request": f"asked for no {memory}",
        "jobs_without_memory_reading": f"asked for {memory}, but had no reading of memory",
        "jobs_without_time_request": "asked for no h_rt or s_rt",
        "jobs_without_cpu_reading": "had no reading of CPU time",
    }
    yield from (f"{jobs(total[key])} {lack}." for key, lack in lacks.items() if total[key])
    for name, count in report["other_memory_requests"].items():
        if count > total["jobs"] - total["jobs_without_memory_request"]:
            yield f"{jobs(count)} asked for {name}. If that is your memory request, give --memory {name}."
    if report["never_started"]:
        yield f"{jobs(report['never_started'])} failed before starting."
    if others := report["others"]:
        yield (
            f"There were over {MOST_KEYS:,} {report['by']}s, so {jobs(others['jobs'])} of the least wasteful "
            "are only in the totals. Use --since or --user for exact rows."
        )


def _passed_over(report: Report) -> Iterator[str]:
    for one in report["unreadable"]:
        yield f"{one['file']} cannot be read: {one['cause']}."
    for one in report["skipped"]:
        yield f"{counted(one['lines'], 'line', commas=True)}, first at {one['first'][0]}: {one['cause']}."
    if count := report["unfinished_parallel_jobs"]:
        yield f"The tasks of {counted(count, 'parallel job', commas=True)} whose end is not in the files."


def _basis(report: Report) -> Iterator[str]:
    basis, files = report["basis"], report["files"]
    options = {"memory": "memory", "measure": "measure", "per_slot": "per-job"}
    memory, measure, per_slot = (_SOURCES[basis[f"{k}_from"]].format(option=v) for k, v in options.items())
    per = "for each slot" if basis["per_slot"] else "once for a job"
    yield f"Read from {files[0]}{f' and {len(files) - 1} more' * (len(files) > 1)}."
    yield f"The memory request is {basis['memory']} ({memory})."
    yield f"It counts {per} ({per_slot})."
    yield f"What a job used is {_MEASURES[basis['measure']]} ({measure})."
    yield "Memory counts for as long as a job ran. Each task of an array, and each rerun, counts as a job."
