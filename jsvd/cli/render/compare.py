"""What `jsvd compare` prints: its progress, and its report as text or as JSON."""

import time
from collections.abc import Callable
from typing import Any

from rich.progress import Progress

from jsvd.analysis.compare.answers import OLD_AND_NEW
from jsvd.analysis.compare.findings import Findings
from jsvd.analysis.compare.jobs import USER
from jsvd.cli.render.output import COLOURS, edit_json, say
from jsvd.job.text import counted

_GROUPS_SHOWN, _WORDINGS_SHOWN = 20, 5
_LOG_EVERY = 30.0  # seconds between lines of progress, where there is no terminal
_VERBS = {"accept": "accepts", "correct": "accepts", "reject": "rejects", "defer": "defers"}


def progress_reporter(display: Progress, findings: Findings, total: int) -> Callable[[], None]:
    task, due = display.add_task("Comparing", total=total), time.monotonic() + _LOG_EVERY

    def report() -> None:
        nonlocal due
        if display.disable and time.monotonic() < due:
            return
        text = f"{findings.tried:,} of {total:,} jobs, {findings.differing():,} differ"
        display.update(task, completed=findings.tried, description=text)
        if display.disable:
            due = time.monotonic() + _LOG_EVERY
            say(text, err=True)

    return report


def report_json(report: dict[str, Any]) -> dict[str, Any]:
    for group in (*report["differences"], *report["wording"]):
        for which in OLD_AND_NEW:
            group[which]["edits"] = list(map(edit_json, group[which]["edits"]))
    return report


def print_report(report: dict[str, Any]) -> None:
    for number, group in enumerate(report["differences"][:_GROUPS_SHOWN], 1):
        subject = ", ".join(group["fields"]) or "the verdict"
        say(f"Difference {number}: {subject} ({_jobs(group['jobs'])})", "red")
        _print_group(group)
        if group["invented_user"]:
            say("  This host has no such user, and the JSV seems to look users up. That may be the cause.")
        say()
    _print_rest(report["differences"], _GROUPS_SHOWN)
    if report["wording"]:
        say("Refused by both, with different messages (not counted as a difference):")
        for group in report["wording"][:_WORDINGS_SHOWN]:
            _print_group(group)
        say()
        _print_rest(report["wording"], _WORDINGS_SHOWN)
    for fault in report["faults"][:_GROUPS_SHOWN]:
        say(
            f"Fault of {report[fault['which']]} ({_jobs(fault['jobs'])}): {fault['fault'].rstrip('.')}.",
            "yellow",
        )
        say(f"  {_submission(fault)}")
        if fault["stderr"]:
            say(f"    It said: {fault['stderr']}")
        say()
    _print_rest(report["faults"], _GROUPS_SHOWN)
    _print_not_reached(report)
    _print_result(report)


def _jobs(count: int) -> str:
    return counted(count, "job", commas=True)


def _print_rest(groups: list[Any], shown: int) -> None:
    if len(groups) > shown:
        say(f"And {len(groups) - shown} more, which --json lists.")
        say()


def _submission(job: dict[str, Any]) -> str:
    """The line, and the circumstances that are not the usual ones, as `jsvd check` takes them."""
    given = [f"--user {job['user']}"] if job["user"] != USER else []
    given += [f"--groups {','.join(job['groups'])}"] if job["groups"] != (job["user"],) else []
    given += [f"--at '{job['at'][:19].replace('T', ' ')}'"] if job["at"] else []
    return f"{job['qsub']}    # {' '.join(given)}" if given else str(job["qsub"])


def _print_group(group: dict[str, Any]) -> None:
    say(f"  {_submission(group)}")
    for which in OLD_AND_NEW:
        answer = group[which]
        edits = {edit.field: str(edit) for edit in answer["edits"]}
        done = "; ".join(edits.get(field, f"{field} is left as it is") for field in group["fields"])
        done = done or ": ".join(filter(None, (_VERBS[answer["verdict"]], answer["message"])))
        rules = f"  [{', '.join(answer['rules'])}]" if answer["rules"] else ""
        say(f"    {which}: {done}{rules}", COLOURS[answer["verdict"]] if answer["message"] else None)


def _print_not_reached(report: dict[str, Any]) -> None:
    missed = report["not_reached"]
    lines = [
        f"Rules of {report[which]} that never applied: {', '.join(names)}."
        for which, names in missed["rules"].items()
        if names
    ]
    lines += missed["inputs"]
    lines += [f"Passed over: {count:,} ({reason})." for reason, count in missed["passed_over"].items()]
    if lines:
        say("Not reached:")
        for line in lines:
            say(f"  {line}")
        say()


def _print_result(report: dict[str, Any]) -> None:
    if not report["finished"]:
        say("Interrupted: these are the findings so far.", "yellow")
    jobs = _jobs(report["jobs"])
    if report["real"] and report["generated"]:
        jobs += f", {report['real']:,} of them real"
    if report["differences"]:
        say(
            f"{counted(len(report['differences']), 'difference')}, in {report['differing']:,} of {jobs}.",
            "red",
        )
    elif report["jobs"]:
        say(f"No difference in {jobs}.", "green")
    else:
        say("No job could be compared.", "red")
    if failed := report["generated"] + report["real"] - report["jobs"]:
        say(f"{report['old']} failed on {_jobs(failed)} besides.", "yellow")
