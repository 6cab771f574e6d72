"""`jsvd replay`"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jsvd.cli.errors import CommandError
from jsvd.cli.history import ask_history, since_option, until_option, user_option
from jsvd.cli.options import (
    cluster_option,
    json_option,
    policy_option,
    read_cluster,
    read_policy,
    socket_option,
)
from jsvd.cli.render.output import iso_time, print_json
from jsvd.history.record import StoredDecision, read_record
from jsvd.policy.facts import Facts

if TYPE_CHECKING:
    from rich.progress import Progress

    from jsvd.accounting.records import Run
    from jsvd.analysis.replay import Replay
    from jsvd.policy.policy import Policy

_INPUT = click.Path(path_type=Path, exists=True, dir_okay=False)


@click.command("replay")
@policy_option
@click.option(
    "--accounting",
    type=_INPUT,
    multiple=True,
    metavar="FILE..",
    help="Take the jobs from Grid Engine's accounting files, with no daemon.",
)
@click.argument("more_files", metavar="", nargs=-1, type=_INPUT)
@since_option
@until_option
@user_option
@click.option("--enforce", is_flag=True, help="Treat the policy's audit mode, and its rules', as enforced.")
@cluster_option
@click.option(
    "--samples", type=click.IntRange(0, 10_000), default=3, metavar="N", help="Jobs shown for each rule; 3."
)
@click.option(
    "--html",
    "page_path",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    metavar="FILE",
    help="Also write the report as one page with charts.",
)
@socket_option
@json_option
def command(
    policy_path: Path,
    accounting: tuple[Path, ...],
    more_files: tuple[Path, ...],
    enforce: bool,
    cluster_path: Path | None,
    samples: int,
    page_path: Path | None,
    socket_path: Path | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Run past jobs through a policy, and report what would differ. It changes nothing.

    \b
    Examples:
      jsvd replay -c new.toml --since 7d --html report.html
      jsvd replay -c new.toml --accounting $SGE_ROOT/default/common/accounting*
    """
    from jsvd.analysis.replay import Replay
    from jsvd.cli.render.replay_page import page_of
    from jsvd.cli.render.replay_text import print_report

    if more_files and not accounting:
        raise CommandError(
            f"Put --accounting before {more_files[0]} if it is an accounting file, or -c if a policy."
        )
    files = accounting + more_files
    policy = read_policy(policy_path)
    if page_path:
        _check_page_path(page_path, [policy_path, *files, *filter(None, [cluster_path])])
    if enforce:
        rules = [dataclasses.replace(rule, mode="enforce") for rule in policy.rules]
        policy = dataclasses.replace(policy, audit=False, rules=rules)
    today = Facts(time.time(), cluster=read_cluster(cluster_path))
    replay = Replay(policy, today, bool(files), samples)
    with _progress() as progress:
        if files:
            report = _from_accounting(replay, policy, files, filters, progress)
        else:
            report = _from_history(replay, socket_path, filters, progress)
    if page_path:  # first, since whoever reads the output may close it early
        try:
            page_path.write_text(page_of(report), "utf-8")
        except OSError as error:
            raise CommandError(f"Cannot write {page_path}: {error.strerror}.") from None
    if as_json:
        for item, key in [(report, "first"), (report, "last"), *((one, "time") for one in report["samples"])]:
            item[key] = iso_time(item[key])
        print_json(report)
    else:
        print_report(report)


def _check_page_path(path: Path, inputs: list[Path]) -> None:
    """Before the work, which may take minutes."""
    if not path.exists() and not os.access(path.parent, os.W_OK):
        raise CommandError(f"Cannot write {path}: {path.parent} is not a folder that you can write in.")
    if path.exists() and any(one.exists() and path.samefile(one) for one in inputs):
        raise CommandError(f"--html would overwrite {path}, which is an input. Give it the name of the page.")


def _progress() -> Progress:
    from rich.console import Console
    from rich.progress import Progress

    hidden = not sys.stderr.isatty()
    return Progress(console=Console(stderr=True, quiet=hidden), transient=True, disable=hidden)


def _from_history(
    replay: Replay, socket_path: Path | None, filters: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    span = ask_history(socket_path, "span", **filters)

    def jobs() -> Iterator[list[StoredDecision]]:
        after = span["jobs"] and span["first"] - 1
        while span["jobs"] and after is not None:
            page = ask_history(socket_path, "records", False, after=after, before=span["last"] + 1, **filters)
            yield from map(read_record, page["records"])
            after = page["next"]

    report = replay.run(progress.track(jobs(), span["jobs"], description="Replaying"))
    return {"source": "history", "user": span["owner"] or filters["user"], **report}


def _from_accounting(
    replay: Replay, policy: Policy, files: tuple[Path, ...], filters: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    from jsvd.accounting.reader import AccountingJobs

    since, until, user = filters["since"] or 0, filters["until"] or math.inf, filters["user"]

    def wanted(run: Run) -> bool:
        return since <= run.submitted < until and user in (None, run.owner)

    with _temporary_space(), AccountingJobs(policy.resources, policy.dialect, wanted) as ledger:
        reading = progress.add_task("Reading", total=sum(path.stat().st_size for path in files) or None)
        for path in files:
            try:
                ledger.read(path, lambda count: progress.advance(reading, count))
            except OSError as error:
                raise CommandError(f"Cannot read {path}: {error.strerror or error}.") from None
        skipped = [
            {"cause": cause, "lines": count, "first": ledger.places[cause]}
            for cause, count in ledger.skipped.most_common()
        ]
        if skipped and ledger.skipped.total() == ledger.lines:
            cause, _ = ledger.skipped.most_common(1)[0]
            raise CommandError(
                f"No line can be used. {ledger.places[cause][0]}: {cause}.\n"
                "Give the file $SGE_ROOT/$SGE_CELL/common/accounting itself, not qacct's output; "
                "the name of a compressed one must end in .gz, .bz2 or .xz."
            )
        total = None if progress.disable else ledger.count()
        report = replay.run(progress.track(ledger.jobs(), total, description="Replaying"))
    about = {"files": list(map(str, files)), "lines": ledger.lines, "skipped": skipped}
    return {"source": "accounting", "user": user, **about, **report}


@contextlib.contextmanager
def _temporary_space() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise CommandError(f"Cannot sort the jobs: {error}. Set TMPDIR to a folder with more room.") from None
