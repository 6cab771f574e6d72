"""What `jsvd scan` prints."""

from collections.abc import Mapping
from typing import Any

from jsvd.cli.render.output import edit_json, iso_time, local_time, say
from jsvd.job.text import counted
from jsvd.queued.finding import Finding, Report

_COLOURS = {"violates": "red", "stranded": "red", "starving": "yellow"}
_LISTED = 10


def report_json(report: Report) -> dict[str, Any]:
    return {
        "read_at": iso_time(report.read_at),
        "jobs": report.jobs,
        "counts": report.counts(),
        "findings": list(map(_finding_json, report.findings)),
        "unreadable": report.unreadable,
        "left_out": [{"rule": name, "why": why} for name, why in report.left_out.items()],
        "not_judged": [{"why": why, "jobs": count} for why, count in report.doubts.most_common()],
        "notes": report.notes,
    }


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "finding": finding.kind,
        "job_id": finding.job_id,
        "user": finding.user,
        "name": finding.name,
        "submitted": iso_time(finding.submitted),
        "cause": finding.cause,
        "remedy": finding.remedy,
        "rules": finding.rules,
        "altered": None if finding.altered is None else list(map(edit_json, finding.altered)),
    }


def totals(jobs: int, read_at: float, counts: Mapping[Any, int]) -> str:
    """`counts` has the number of findings of each kind."""
    found = ", ".join(
        f"{count:,} {'violate' if kind == 'violates' and count > 1 else kind}"
        for kind, count in counts.items()
        if count
    )
    return f"{counted(jobs, 'waiting job', commas=True)} at {local_time(read_at)}: {found or 'no finding'}"


def print_report(report: Report) -> None:
    for finding in report.findings:
        _print_finding(finding)
    say(f"{totals(report.jobs, report.read_at, report.counts())}.")
    if unreadable := report.unreadable:
        ids = ", ".join(map(str, unreadable[:_LISTED])) + ", ..." * (len(unreadable) > _LISTED)
        say(f"{counted(len(unreadable), 'job', commas=True)} could not be read: {ids}.", "yellow")
    for why, count in report.doubts.most_common(_LISTED):
        say(f"In doubt, and so no finding, for {counted(count, 'job', commas=True)}: {why}.", "yellow")
    if len(report.doubts) > _LISTED:
        say(f"--json lists {len(report.doubts) - _LISTED:,} more causes of doubt.", "yellow")
    for name, why in report.left_out.items():
        say(f"Rule {name} is left out: it {why}.")
    for note in report.notes:
        say(note, "yellow")


def _print_finding(finding: Finding) -> None:
    job = f"job {finding.job_id} ({finding.name}) of {finding.user}"
    say(f"{finding.kind}: {job}, submitted {local_time(finding.submitted)}", _COLOURS[finding.kind])
    say(f"  cause   {finding.cause}" + f" ({', '.join(finding.rules)})" * bool(finding.rules))
    for edit in finding.altered or ():
        say(f"  qalter  {edit}")
    if finding.altered == ():
        say("  qalter  no change: the policy in force at its submission accepted it")
    say(f"  remedy  {finding.remedy}")
    say()
