"""Feeds a replay or a comparison with jobs from the daemon's history, or from accounting files.

`filters` has the keys `since`, `until` and `user`. Each may be None.
"""

import contextlib
import functools
import gc
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.progress import Progress

from jsvd.accounting.jobs import AccountingJobs
from jsvd.accounting.records import Run
from jsvd.analysis.engine import engine_of
from jsvd.analysis.replay import Replay
from jsvd.analysis.replay_accounting import AccountingReplay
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
    files: Sequence[Path],
    engine: tuple[Dialect, Resources],
    filters: dict[str, Any],
    progress: Progress,
    past_window: float = 0,
) -> Iterator[AccountingJobs]:
    """A reader that has read the files. Raises AccountingError.

    With `past_window`, it also has the runs that ended up to so many seconds before a wanted job.
    """
    since, until, user = filters["since"] or 0, filters["until"] or math.inf, filters["user"]

    def wanted(run: Run) -> bool:
        return since <= run.submitted < until and user in (None, run.owner)

    def for_past(run: Run) -> bool:
        return since - past_window - 1 <= run.ended < until and user in (None, run.owner)

    with AccountingJobs(engine[1], engine[0], wanted, for_past if past_window else None) as reader:
        reading = progress.add_task("Reading", total=sum(path.stat().st_size for path in files) or None)
        reader.read(*files, advance=functools.partial(progress.advance, reading)).require_records()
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
    policy = replay.policy
    window = float(policy.usage.window) if policy.usage and policy.dependencies.past else 0
    engine = engine_of(policy, replay.cluster)
    with _few_collections(), accounting_jobs(files, engine, filters, progress, window) as reader:
        replaying = progress.add_task("Replaying", total=reader.rows)
        jobs = reader.ended(functools.partial(progress.advance, replaying))
        report = AccountingReplay(replay, reader).run(jobs)
    skipped = [
        {"cause": cause, "lines": count, "first": reader.locations[cause]}
        for cause, count in reader.skipped.most_common()
    ]
    about = {"files": list(map(str, files)), "lines": reader.lines, "skipped": skipped}
    about["unreadable"] = [{"file": file, "cause": cause} for file, cause in reader.unreadable.items()]
    return {"source": "accounting", "user": filters["user"], **about, **report}


@contextlib.contextmanager
def _few_collections() -> Iterator[None]:
    """Looking for garbage among the thousands of jobs in flight can take a fifth of the time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
