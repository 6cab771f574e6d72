"""`jsvd lint`"""

from __future__ import annotations

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jsvd.cli.errors import report_error
from jsvd.cli.options import json_option, read_policy
from jsvd.cli.render.output import print_json, say, warn
from jsvd.job.errors import JsvdError
from jsvd.job.text import counted
from jsvd.policy.errors import PolicyError
from jsvd.policy.paths import DEFAULT_POLICY

if TYPE_CHECKING:
    from jsvd.policy.policy import Policy


@click.command("lint")
@click.option(
    "-c",
    "--policy",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="POLICY",
    help=f"The policy file; repeat it to check several. [default: $JSVD_POLICY, or {DEFAULT_POLICY}]",
)
@click.option("--no-jobs", is_flag=True, help="Start each JSV, but send it no jobs.")
@json_option
def command(paths: tuple[Path, ...], no_jobs: bool, as_json: bool) -> None:
    """Load a policy and report all its mistakes.

    Its Python modules are imported, its JSVs started and its lookups read, once each. Each JSV is also
    run on up to 500 invented jobs, to show faults such as a second verdict. If it logs, mails or charges
    for a job, it does so for these too, unless you pass --no-jobs.
    """
    paths = tuple(dict.fromkeys(paths)) or (Path(os.environ.get("JSVD_POLICY") or DEFAULT_POLICY),)
    if as_json:
        reports = {path: _report(path, not no_jobs) for path in paths}
        print_json(reports[paths[0]] if len(paths) == 1 else _together(reports))
        status = 0 if all(report["ok"] for report in reports.values()) else 2
    else:
        status = max([_print_findings(path, not no_jobs) for path in paths])
    if status:
        raise click.exceptions.Exit(status)


def _check(policy: Policy, send_jobs: bool) -> list[str]:
    """The warnings of a policy that has loaded."""
    from jsvd.analysis.jsv_policy import jsv_rules
    from jsvd.analysis.offline import OfflineEvaluator
    from jsvd.lookups.columns import check_columns
    from jsvd.lookups.fetch import fetch_all

    with OfflineEvaluator(policy):
        readings, errors = fetch_all(policy, 0)
    wrong, doubts = check_columns(policy, {name: reading.value for name, reading in readings.items()})
    wrong = [replace(one, message=f"{one.message} The rule fails whenever it reads this.") for one in wrong]
    warnings = [str(warning) for warning in (*policy.warnings, *wrong, *doubts)]
    if send_jobs and jsv_rules(policy):
        from jsvd.analysis.compare.jsv_faults import jsv_faults

        warnings += jsv_faults(policy)
    return warnings + [f"lookup {name}: {error}" for name, error in errors.items()]


def _print_findings(path: Path, send_jobs: bool) -> int:
    """Returns the exit status."""
    try:
        policy = read_policy(path)
        warnings = _check(policy, send_jobs)
    except JsvdError as error:
        return report_error(error)
    for warning in warnings:
        head, *rest = warning.split("\n")
        warn(head)
        for line in rest:
            say(line, err=True)
    mode = ", in audit mode" if policy.audit else ""
    say(f"{path}: no mistakes in {counted(len(policy.rules), 'rule')}{mode} (revision {policy.revision}).")
    return 0


def _report(path: Path, send_jobs: bool) -> dict[str, Any]:
    from jsvd.policy.load import load_policy
    from jsvd.rules import BUILTINS

    try:
        policy = load_policy(path, BUILTINS)
        warnings = _check(policy, send_jobs)
    except PolicyError as error:
        return {"ok": False, "mistakes": list(map(asdict, error.mistakes))}
    warnings += [] if policy.rules else ["the policy has no rules, so it accepts every job"]
    about = {"rules": len(policy.rules), "revision": policy.revision}
    return {"ok": True, "mistakes": [], "warnings": warnings, **about}


def _together(reports: dict[Path, dict[str, Any]]) -> dict[str, Any]:
    return {
        "ok": all(report["ok"] for report in reports.values()),
        "mistakes": [mistake for report in reports.values() for mistake in report["mistakes"]],
        "warnings": [warning for report in reports.values() for warning in report.get("warnings", ())],
        "policies": [{"file": str(path), **report} for path, report in reports.items()],
    }
