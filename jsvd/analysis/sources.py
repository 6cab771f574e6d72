"""Feeds a replay or a comparison with jobs from the daemon's history, or from accounting files.

`filters` has the keys `since`, `until` and `user`. Each may be None.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.progress import Progress

from jsvd.accounting.jobs import AccountingJobs
from jsvd.accounting.reader import AccountingError
from jsvd.accounting.records import Run
from jsvd.analysis.engine import engine_of
from jsvd.analysis.replay import Replay
from jsvd.history.record import StoredDecision, read_record
from jsvd.job.dialect import Dialect
from jsvd.job.resources import Resources

Ask = Callable[..., dict[str, Any]]
"""Sends the daemon a query."""


def history_jobs(ask: Ask, span: dict[str, Any], filters: dict[str, Any]) -> Iterator[list[StoredDecision]]:
    """`span` is the answer to that query. Jobs that have arrived since are left out."""
    after = span["jobs"] and span["first"] - 1
    while span["jobs"] and after is not None:
        page = ask("records", warns=False, after=after, before=span["last"] + 1, **filters)
        yield from map(read_record, page["records"])
        after = page["next"]


@contextlib.contextmanager
def accounting_jobs(
    files: Sequence[Path], engine: tuple[Dialect, Resources], filters: dict[str, Any], progress: Progress
) -> Iterator[AccountingJobs]:
    """A reader that has read the files. Raises AccountingError."""
    since, until, user = filters["since"] or 0, filters["until"] or math.inf, filters["user"]

    def wanted(run: Run) -> bool:
        return since <= run.submitted < until and user in (None, run.owner)

    with AccountingJobs(engine[1], engine[0], wanted) as reader:
        reading = progress.add_task("Reading", total=sum(path.stat().st_size for path in files) or None)
        for path in files:
            try:
                reader.read(path, lambda count: progress.advance(reading, count))
            except OSError as error:
                raise AccountingError(f"Cannot read {path}: {error.strerror or error}.") from None
        if reader.skipped and reader.skipped.total() == reader.lines:
            ((cause, _),) = reader.skipped.most_common(1)
            raise AccountingError(
                f"No line can be used. {reader.locations[cause][0]}: {cause}.\n"
                "Give the file $SGE_ROOT/$SGE_CELL/common/accounting itself, not qacct's output; "
                "the name of a compressed one must end in .gz, .bz2 or .xz."
            )
        yield reader


def replay_history(replay: Replay, ask: Ask, filters: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """Return the report."""
    span = ask("span", **filters)
    jobs = history_jobs(ask, span, filters)
    report = replay.run(progress.track(jobs, span["jobs"], description="Replaying"))
    return {"source": "history", "user": span["owner"] or filters["user"], **report}


def replay_accounting(
    replay: Replay, files: Sequence[Path], filters: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    """Return the report. Raises AccountingError."""
    with accounting_jobs(files, engine_of(replay.policy, replay.cluster), filters, progress) as reader:
        total = None if progress.disable else reader.count()
        report = replay.run(progress.track(reader.jobs(), total, description="Replaying"))
    skipped = [
        {"cause": cause, "lines": count, "first": reader.locations[cause]}
        for cause, count in reader.skipped.most_common()
    ]
    about = {"files": list(map(str, files)), "lines": reader.lines, "skipped": skipped}
    return {"source": "accounting", "user": filters["user"], **about, **report}
