"""`jsvd usage`"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from jsvd.accounting.files import cell_files
from jsvd.accounting.meter import Measure, Meter, is_per_slot
from jsvd.accounting.sums import GROUPINGS, Selection
from jsvd.cli import options
from jsvd.cli.errors import CommandError
from jsvd.cli.history import PastTime, user_option
from jsvd.cli.render.output import iso_time, print_json
from jsvd.cli.replay import check_output_path, progress_display, warn_of_unreadable
from jsvd.cluster.cell import Cell, ClusterError
from jsvd.job.resources import STOCK
from jsvd.policy.paths import DEFAULT_POLICY

if TYPE_CHECKING:
    from jsvd.cluster.model import Complex
    from jsvd.policy.policy import Policy

# A file that cannot be read is reported, and does not stop the others from being read.
_FILE = click.Path(path_type=Path, readable=False)
_QCONF_SECONDS = 3


@click.command("usage")
@options.policy_option
@click.option(
    "--accounting",
    type=_FILE,
    multiple=True,
    metavar="FILE..",
    help="Grid Engine's accounting files, plain or compressed. [default: the policy's, or the cell's]",
)
@click.argument("more_files", metavar="", nargs=-1, type=_FILE)
@click.option(
    "--since", type=PastTime(), help="Only jobs that ended from this time on: '30d' or '2027-03-02 18:00'."
)
@click.option("--until", type=PastTime(), help="Only jobs that ended before this time.")
@user_option
@click.option(
    "--by", type=click.Choice(list(GROUPINGS)), default="user", show_default=True, help="What a row is for."
)
@options.count_option("-n", "shown", default=20, most=1_000_000, help="Rows to show. JSON has them all.")
@click.option(
    "--memory",
    metavar="RESOURCE",
    help="The resource with which jobs ask for memory. [default: the policy's, or h_vmem]",
)
@click.option(
    "--measure",
    type=click.Choice(get_args(Measure)),
    help="The reading of memory: virtual or resident. [default: the policy's, or maxvmem]",
)
@click.option(
    "--per-slot/--per-job",
    default=None,
    help="Whether a memory request is for each slot. [default: as the policy, --cluster or the cell says]",
)
@options.cluster_option
@options.html_option
@options.json_option
def command(
    policy_path: Path,
    accounting: tuple[Path, ...],
    more_files: tuple[Path, ...],
    since: float | None,
    until: float | None,
    user: str | None,
    by: str,
    shown: int,
    cluster_path: Path | None,
    page_path: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Show the memory, time and cores that finished jobs asked for and used, the most wasteful first.

    It reads the accounting files with your own rights, and needs no daemon.

    \b
    Examples:
      jsvd usage --since 30d --html usage.html
      jsvd usage --user alice --by name
      jsvd usage --by project --accounting $SGE_ROOT/default/common/accounting*
    """
    from jsvd.accounting.reader import Reader
    from jsvd.accounting.usage import usage_report
    from jsvd.cli.render.usage_page import page_of
    from jsvd.cli.render.usage_text import print_report

    if more_files and not accounting:
        raise CommandError(
            f"Put --accounting before {more_files[0]} if it is an accounting file, or -c if a policy."
        )
    selection = Selection(by, since or 0.0, math.inf if until is None else until, user)
    if selection.since >= selection.until:
        raise CommandError("--since must be earlier than --until.")
    has_policy = policy_path != DEFAULT_POLICY or os.access(policy_path, os.R_OK)
    policy = options.read_policy(policy_path, needs_rules=False) if has_policy else None
    files = [*accounting, *more_files] or _default_files(policy)
    if page_path:
        check_output_path("--html", page_path, [policy_path, *files, *filter(None, [cluster_path])])
    meter, basis = _meter(given, policy, cluster_path, files)

    with progress_display() as progress:
        size = sum(os.path.getsize(path) for path in files if os.path.isfile(path))
        reading = progress.add_task("Reading", total=size or None)
        reader = Reader(files, lambda count: progress.advance(reading, count))
        report = usage_report(reader, meter, selection)
    report |= {"files": list(map(str, files)), "basis": basis}
    warn_of_unreadable(report)

    if page_path:  # first, since whoever reads the output may close it early
        try:
            page_path.write_text(page_of(report, shown), "utf-8")
        except OSError as error:
            raise CommandError(f"Cannot write {page_path}: {error.strerror}.") from None
    if as_json:
        print_json(report | {key: iso_time(report[key]) for key in ("first", "last")})
    else:
        print_report(report, shown)


def _cell(policy: Policy | None) -> Cell:
    if policy is None:
        return Cell()  # without importing the policy's modules, which takes longer than reading a small file
    from jsvd.policy.cell import cell_of

    return cell_of(policy)


def _default_files(policy: Policy | None) -> list[Path]:
    if policy and policy.usage and policy.usage.accounting:
        return [Path(policy.usage.accounting)]
    directory = _cell(policy).directory
    if not (files := cell_files(directory)):
        raise CommandError(
            f"There is no accounting file in {directory}/common. Name one with --accounting, or set SGE_ROOT "
            "and SGE_CELL. On a submit host, `qwhy --usage` shows your own jobs."
        )
    return files


def _meter(
    given: dict[str, Any], policy: Policy | None, cluster_path: Path | None, files: list[Path]
) -> tuple[Meter, dict[str, Any]]:
    """The meter, and its settings with where each came from: an option, the policy, or what else is known."""
    usage = policy.usage if policy else None
    resources, default = policy.resources if policy else STOCK, Meter()
    basis: dict[str, Any] = {}
    for key in ("memory", "measure", "per_slot"):
        if given[key] is not None:
            basis |= {key: given[key], f"{key}_from": "option"}
        elif usage and key in usage.model_fields_set:
            basis |= {key: getattr(usage, key), f"{key}_from": "policy"}
        else:
            basis |= {key: getattr(default, key), f"{key}_from": "default"}

    snapshot = options.read_cluster(cluster_path)
    complexes = snapshot.complexes if snapshot else {}
    if not snapshot and basis["per_slot_from"] == "default":
        complexes = _complexes_of_own_cell(_cell(policy), files)
    shortcuts = resources.shortcuts | {one.shortcut: name for name, one in complexes.items()}
    memory = basis["memory"] = shortcuts.get(basis["memory"], basis["memory"])
    if resources.types.get(memory, "memory") != "memory":
        raise CommandError(
            f"{memory} is not an amount of memory. Give a resource such as h_vmem or mem_free."
        )
    if memory in complexes and basis["per_slot_from"] == "default":
        source = "snapshot" if snapshot else "cell"
        basis |= {"per_slot": is_per_slot(memory, complexes), "per_slot_from": source}
    return Meter(resources, memory, basis["measure"], basis["per_slot"]), basis


def _complexes_of_own_cell(cell: Cell, files: list[Path]) -> dict[str, Complex]:
    """Nothing if the files may be another cell's, or if qmaster does not answer soon."""
    common = os.path.realpath(cell.directory / "common")
    if any(os.path.realpath(path.parent) == common for path in files):
        from jsvd.cluster.read import read_complexes

        with contextlib.suppress(ClusterError):
            return read_complexes(dataclasses.replace(cell, timeout=_QCONF_SECONDS))
    return {}
