"""The sentences of a replay's report, the same in the terminal and on the page."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from jsvd.cli.render.output import PAST_TENSE, local_time
from jsvd.job.text import counted

Report = dict[str, Any]
_counted = functools.partial(counted, commas=True)

TITLES = {
    "newly_rejected": "Newly rejected",
    "newly_deferred": "Newly deferred",
    "newly_accepted": "Newly accepted",
    "differently_edited": "Differently edited",
}
_WOULD = {"accept": "exempt", "correct": "change"}


def _when(moment: float) -> str:
    return local_time(moment, seconds=False)


def scope(report: Report) -> str:
    source = "the history" if report["source"] == "history" else _counted(report["lines"], "accounting line")
    whose = report["user"] or _counted(report["users"], "user")
    if report.get("lines") == 0:
        return f"There is no record in {', '.join(report['files'])}, so nothing was replayed."
    if not report["jobs"]:
        return f"No job{f' of {whose}' * bool(report['user'])} in {source} matches, so nothing was replayed."
    period = f"{_when(report['first'])} to {_when(report['last'])}"
    return f"Replayed {_counted(report['jobs'], 'job')} of {whose} from {source}, {period}."


def outcome(report: Report) -> str:
    if not report["different"]:
        return "No job would be treated differently."
    users, uncertain = _counted(len(report["by_user"]), "user"), report["uncertain"]
    text = f"{_counted(report['different'], 'job')} of {users} would be treated differently."
    return text + f" For {uncertain:,} of them this depends on unrecorded data." * bool(uncertain)


def marked(rule: str, report: Report) -> str:
    """The rule's name, with a `*` if it depends on something that was not recorded."""
    return f"{rule} *" if any(row["rule"] == rule for row in report["unrecorded"]) else rule


def sample_groups(report: Report) -> Iterator[tuple[str, str, Iterator[dict[str, Any]]]]:
    """For each kind of difference and rule: the kind, a heading and the sample jobs."""
    for (kind, rule), samples in itertools.groupby(report["samples"], lambda one: (one["kind"], one["rule"])):
        yield kind, f"{TITLES[kind]}, because of {marked(rule, report)}", samples


def job_title(sample: dict[str, Any]) -> str:
    job = "a job" if sample["job_id"] is None else f"job {sample['job_id']}"
    return f"{job} of {sample['user']}, {_when(sample['time'])}"


def sample_title(sample: dict[str, Any]) -> str:
    return job_title(sample) + ("" if sample["certain"] else " (uncertain)")


def sample_lines(sample: dict[str, Any]) -> Iterator[str]:
    for reason in sample["reasons"]:
        yield f"was {PAST_TENSE[sample['was']]}: {reason}" if sample["kind"] == "newly_accepted" else reason
    for edit in sample["edits"]:
        yield f"{edit['field']}: {edit['was'] or '(none)'} -> {edit['now'] or '(none)'}"


def _would(rows: list[dict[str, Any]]) -> list[str]:
    return [
        f"{row['rule']} would {_WOULD.get(row['outcome'], row['outcome'])} {_counted(row['jobs'], 'job')}"
        for row in rows
    ]


def remarks(report: Report) -> Iterator[tuple[str, list[str]]]:
    """What a reader must know besides the differences, under headings."""
    sections = {
        "Rules in audit mode, which --enforce would count as differences": _would(report["audit"]),
        "Rules in warn mode, which --enforce would count as differences": _would(report["warn"]),
        "Rules that depend on unrecorded data (*)": [
            f"{row['rule']}: {cause}" for row in report["unrecorded"] for cause in row["rests_on"]
        ],
        "Rules that failed": [
            *(
                f"{row['rule']}, on {_counted(row['jobs'], 'job')}: {row['first_error']}"
                for row in report["failures"]
            ),
            *(f"lookup {name}: {error}" for name, error in report["lookup_errors"].items()),
        ],
        "Not compared": [
            *(
                f"the value given to {name}, which visible_env did not list"
                for name in report["uncompared_variables"]
            ),
            *(f"{_counted(count, 'job')} {cause}" for cause, count in report["passed_over"].items()),
        ],
        "Lines skipped": [
            f"{_counted(row['lines'], 'line')}, {row['cause']}: {', '.join(row['first'])}"
            + ", ..." * (row["lines"] > len(row["first"]))
            for row in report.get("skipped", ())
        ],
    }
    yield from ((title, lines) for title, lines in sections.items() if lines)
