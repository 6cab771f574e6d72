"""`jsvd compare`"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jsvd.cli import options
from jsvd.cli.errors import CommandError
from jsvd.cli.history import ask_history, since_option
from jsvd.cli.render.output import print_json, say, warn
from jsvd.cli.replay import INPUT, accounting_option, check_output_path, progress_display
from jsvd.job.text import counted
from jsvd.job.verdicts import Side

if TYPE_CHECKING:
    from rich.progress import Progress

    from jsvd.analysis.compare.jobs import AnyJob
    from jsvd.analysis.compare.run import Comparison
    from jsvd.policy.policy import Policy

DEFAULT_JOBS = 10_000
_INTERRUPTED = 130


@click.command("compare")
@click.argument("old", type=options.POLICY_OR_REVISION)
@click.argument("new", type=options.POLICY_OR_REVISION)
@options.count_option(
    "-n", "--jobs", default=DEFAULT_JOBS, least=0, most=10_000_000, help="Jobs to generate."
)
@click.option("--seed", type=int, default=0, metavar="N", help="Another seed gives other jobs. [default: 0]")
@click.option("--lines", type=INPUT, metavar="FILE", help="Add the jobs in a file of qsub lines.")
@since_option
@accounting_option
@click.argument("more_files", metavar="", nargs=-1, type=INPUT)
@options.cluster_option
@options.side_option
@click.option(
    "--save-tests",
    "tests_path",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    metavar="FILE",
    help="Write what OLD does as a table for `jsvd test`.",
)
@options.socket_option
@options.json_option
def command(
    old: Path,
    new: Path,
    jobs: int,
    seed: int,
    lines: Path | None,
    since: float | None,
    accounting: tuple[Path, ...],
    more_files: tuple[Path, ...],
    cluster_path: Path | None,
    side: Side,
    tests_path: Path | None,
    socket_path: Path | None,
    as_json: bool,
) -> None:
    """Find the jobs that two policies or JSVs treat differently.

    OLD and NEW are each a policy file, a stored revision or an executable JSV. Both get the same generated
    jobs, and nothing is submitted. --since adds the jobs of the daemon's history, or limits those of
    --accounting. Exit status 1 means that there is a difference.

    \b
    Examples:
      jsvd compare old.pl policy.toml --save-tests tests.toml
      jsvd compare /etc/jsvd/policy.toml new.toml --since 7d
    """
    from jsvd.analysis.compare.pair import PolicyPair
    from jsvd.analysis.compare.real_jobs import typed_jobs
    from jsvd.analysis.compare.report import report_of
    from jsvd.analysis.compare.run import Comparison
    from jsvd.analysis.compare.saved_tests import table_text
    from jsvd.analysis.process_pool import ProcessPool
    from jsvd.cli.render.compare import print_report, progress_reporter, report_json

    if more_files and not accounting:
        raise CommandError(
            f"Give only OLD and NEW. Put --accounting before {more_files[0]} if it is such a file."
        )
    files = accounting + more_files
    if not (jobs or lines or files or since is not None):
        raise CommandError("-n 0 leaves no jobs: add --lines, --since or --accounting.")
    if tests_path and options.is_revision(old):
        raise CommandError(
            "A table of tests names OLD's file, so with --save-tests OLD cannot be a revision."
        )
    if tests_path:
        check_output_path(
            "--save-tests", tests_path, [old, new, *files, *filter(None, [lines, cluster_path])]
        )
    pair = PolicyPair(
        *_read_both(old, new, socket_path=socket_path), options.read_cluster(cluster_path), side
    )
    comparison, cases = Comparison(pair, jobs, seed), []
    typed = typed_jobs(lines, pair) if lines else []
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        pool = stack.enter_context(
            ProcessPool(pair.running)
        )  # first, since it forks and the display has a thread
        display = stack.enter_context(progress_display())
        count, recorded = _recorded(comparison, stack, display, files, since, socket_path)
        progress = progress_reporter(display, comparison.findings, jobs + len(typed) + count)
        comparison.run(pool, itertools.chain(typed, recorded), progress)
        cases = comparison.cases.chosen(pool) if tests_path else []
    report = report_of(comparison)
    saved = tests_path and cases and _write(tests_path, table_text(cases, pair, tests_path, cluster_path))
    if as_json:
        print_json(report_json(report) | {"saved_tests": len(cases) if saved else 0})
    else:
        print_report(report)
        if saved:
            say(f"Saved {counted(len(cases), 'test')} in {tests_path}.")
    if tests_path and not saved:
        why = (
            "no generated or typed job got a repeatable answer"
            if comparison.finished
            else "the run was stopped"
        )
        warn(f"{tests_path} was not written: {why}")
    if report["differences"] or (comparison.finished and not report["jobs"]):
        raise click.exceptions.Exit(1)
    raise click.exceptions.Exit(
        _INTERRUPTED if not comparison.finished else int(bool(tests_path) and not saved)
    )


def _read_both(*paths: Path, socket_path: Path | None) -> tuple[Policy, Policy]:
    from jsvd.analysis.jsv_policy import is_jsv, policy_of_jsv

    policies = {}
    for path in dict.fromkeys(path for path in paths if not is_jsv(path)):
        if path.suffix != ".toml" and path.is_file():
            with path.open("rb") as file:
                if file.read(4).startswith((b"#!", b"\x7fELF")):
                    raise CommandError(
                        f"{path} looks like a JSV, but is not executable: run chmod +x {path}."
                    )
        policies[path] = policy = options.read_policy_or_revision(path, socket_path)
        if policy.audit:
            warn(f"{path} is in audit mode; it is compared as if it were enforced")
    like = next(iter(policies.values()), None)
    old, new = (policies.get(path) or policy_of_jsv(path, like) for path in paths)
    return old, new


def _recorded(
    comparison: Comparison,
    stack: contextlib.ExitStack,
    display: Progress,
    files: tuple[Path, ...],
    since: float | None,
    socket_path: Path | None,
) -> tuple[int, Iterable[AnyJob]]:
    """How many recorded jobs were asked for, and the jobs."""
    from jsvd.analysis.compare.real_jobs import recorded_jobs
    from jsvd.analysis.sources import accounting_jobs, history_jobs

    pair, passed_over = comparison.pair, comparison.findings.passed_over
    filters: dict[str, Any] = {"since": since, "until": None, "user": None}
    if files:
        reader = stack.enter_context(accounting_jobs(files, (pair.dialect, pair.resources), filters, display))
        passed_over.update({f"accounting lines: {cause}": count for cause, count in reader.skipped.items()})
        count, records = reader.count(), reader.jobs()
    elif since is not None:
        ask = functools.partial(ask_history, socket_path)
        span = ask("span", **filters)
        count, records = span["jobs"], history_jobs(ask, span, filters)
    else:
        return 0, ()
    if not count:
        warn("no recorded job was found")
    return count, recorded_jobs(records, pair.side, passed_over)


def _write(path: Path, text: str) -> bool:
    try:
        path.write_text(text, "utf-8", "backslashreplace")
    except OSError as error:
        warn(f"cannot write {path}: {error.strerror}")
        return False
    return True
