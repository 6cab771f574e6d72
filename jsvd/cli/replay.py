"""`jsvd replay`"""

from __future__ import annotations

import functools
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jsvd.cli import options
from jsvd.cli.errors import CommandError
from jsvd.cli.history import ask_history, since_option, until_option, user_option
from jsvd.cli.render.output import iso_time, print_json, warn
from jsvd.policy.facts import Facts

if TYPE_CHECKING:
    from rich.progress import Progress

INPUT = click.Path(path_type=Path, exists=True, dir_okay=False)
# Of several rotated files, one that cannot be read is reported and passed over.
_ACCOUNTING = click.Path(path_type=Path, exists=True, dir_okay=False, readable=False)
accounting_option = click.option(
    "--accounting",
    type=_ACCOUNTING,
    multiple=True,
    metavar="FILE..",
    help="Take the jobs from Grid Engine's accounting files, with no daemon.",
)


@click.command("replay")
@options.policy_option
@accounting_option
@click.argument("more_files", metavar="", nargs=-1, type=_ACCOUNTING)
@since_option
@until_option
@user_option
@click.option(
    "--enforce",
    is_flag=True,
    help="Enforce the policy and its rules, even those in audit or warn mode.",
)
@options.cluster_option
@options.count_option(
    "--samples", default=3, least=0, most=10_000, help="Sample jobs for each rule and kind of difference."
)
@options.html_option
@options.socket_option
@options.json_option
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

    With --accounting it also reports the core-hours that each rule would have refused, and the jobs that an
    edited limit would have killed. The exit status is 0 whether or not anything differs.

    \b
    Examples:
      jsvd replay -c new.toml --since 7d --html report.html
      jsvd replay -c 9b35f10a876d --since 1d      (a stored revision)
      jsvd replay -c new.toml --accounting $SGE_ROOT/default/common/accounting*
    """
    from jsvd.analysis.replay import Replay, enforced
    from jsvd.analysis.sources import replay_accounting, replay_history
    from jsvd.cli.render.replay_page import page_of
    from jsvd.cli.render.replay_text import print_report

    if more_files and not accounting:
        raise CommandError(
            f"Put --accounting before {more_files[0]} if it is an accounting file, or -c if a policy."
        )
    files = accounting + more_files
    policy = options.read_policy_or_revision(policy_path, socket_path)
    if page_path:
        check_output_path("--html", page_path, [policy_path, *files, *filter(None, [cluster_path])])
    today = Facts(time.time(), cluster=options.read_cluster(cluster_path))
    replay = Replay(enforced(policy) if enforce else policy, today, bool(files), samples)
    with progress_display() as progress:
        if files:
            report = replay_accounting(replay, files, filters, progress)
        else:
            report = replay_history(replay, functools.partial(ask_history, socket_path), filters, progress)
    warn_of_unreadable(report)
    if page_path:  # first, since whoever reads the output may close it early
        try:
            page_path.write_text(page_of(report), "utf-8")
        except OSError as error:
            raise CommandError(f"Cannot write {page_path}: {error.strerror}.") from None
    if as_json:
        killed = (one for limit in report.get("cost", {}).get("limits", ()) for one in limit["samples"])
        times = ((one, "time") for one in (*report["samples"], *killed))
        for item, key in [(report, "first"), (report, "last"), *times]:
            item[key] = iso_time(item[key])
        print_json(report)
    else:
        print_report(report)


def warn_of_unreadable(report: dict[str, Any]) -> None:
    for one in report.get("unreadable", ()):
        warn(f"the figures leave out {one['file']}: {one['cause']}")


def progress_display() -> Progress:
    """It shows only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    hidden = not sys.stderr.isatty()
    return Progress(console=Console(stderr=True, quiet=hidden), transient=True, disable=hidden)


def check_output_path(option: str, path: Path, inputs: list[Path]) -> None:
    """Refuse a bad path before the work, which may take minutes."""
    if not path.exists() and not os.access(path.parent, os.W_OK):
        raise CommandError(f"Cannot write {path}: {path.parent} is not a directory that you can write in.")
    if path.exists() and any(one.exists() and path.samefile(one) for one in inputs):
        raise CommandError(f"{option} would overwrite {path}, which is an input. Give it another name.")
