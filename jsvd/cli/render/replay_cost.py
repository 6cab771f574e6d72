"""The words and figures of what a policy would have cost, the same in the terminal and on the page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jsvd.cli.render import replay_words as words
from jsvd.cli.render.replay_words import Report
from jsvd.job.text import counted, readable
from jsvd.job.values import Duration, Size


class CostTable(NamedTuple):
    title: str
    heads: tuple[str, ...]  # of the columns after the rule's
    rows: list[tuple[str | int, ...]]
    bars: list[dict[str, int]]  # for each row, amounts by the kind of difference, or `killed`


def has_cost(report: Report) -> bool:
    return "cost" in report and bool(report["cost"]["refusals"] or report["cost"]["limits"])


def sentences(report: Report) -> Iterator[str]:
    cost = report["cost"]
    if cost["refusals"]:
        parts = [
            f"{verb} {_hours(cost[key])} ({_share(cost[key], cost['core_hours'])})"
            for verb, key in (("rejected", "rejected_core_hours"), ("deferred", "deferred_core_hours"))
            if report[f"newly_{verb}"]
        ]
        yield f"Of {_hours(cost['core_hours'])} core-hours, the policy would have {' and '.join(parts)}."
    if cost["killed"]:
        jobs, hours = counted(cost["killed"], "job", commas=True), _hours(cost["killed_core_hours"])
        work = f"{hours} core-hour{'s' * (hours != '1')}"
        yield f"{jobs} ({work}) used more than an edited limit, and would have been killed."
    elif cost["limits"]:
        yield "No job used more than an edited limit."


def tables(report: Report) -> Iterator[CostTable]:
    cost = report["cost"]
    if refusals := cost["refusals"]:
        table = CostTable("Work refused", ("Jobs", "Core-hours", "Share"), [], [])
        for row in refusals:
            bar = {f"newly_{verb}": row[f"{verb}_core_hours"] for verb in ("rejected", "deferred")}
            hours = sum(bar.values())
            name = words.marked(row["rule"], report)
            table.rows.append((name, row["jobs"], _hours(hours), _share(hours, cost["core_hours"])))
            table.bars.append({kind: round(amount * 3600) for kind, amount in bar.items()})
        yield table
    if limits := cost["limits"]:
        table = CostTable(
            "Limits lowered", ("Jobs", "Killed", "Share", "Had ended well", "Core-hours"), [], []
        )
        for row in limits:
            share = _share(row["killed"], row["jobs"] - row["unmeasured"])
            killed = row["killed"], share, row["killed_ended_well"], _hours(row["killed_core_hours"])
            table.rows.append((_limit_name(row, report), row["jobs"], *killed))
            table.bars.append({"killed": row["killed"]})
        yield table


def unmeasured(report: Report) -> Iterator[str]:
    for row in report["cost"]["limits"]:
        if row["unmeasured"]:
            jobs = counted(row["unmeasured"], "job", commas=True)
            yield f"The share for {_limit_name(row, report)} leaves out {jobs} with no reading of memory."


def sample_groups(report: Report) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """For each limit that kills: a heading, and each sample job's title and what it used."""
    for row in report.get("cost", {}).get("limits", ()):
        kind = Duration if row["measure"] in ("runtime", "cpu") else Size
        lines = [
            (
                words.job_title(one),
                f"used {readable(kind(one['used']))}; its limit would be {readable(kind(one['limit']))}",
            )
            for one in row["samples"]
        ]
        if lines:
            yield f"Killed, because of {_limit_name(row, report)}", lines


def _limit_name(row: dict[str, Any], report: Report) -> str:
    return f"{words.marked(row['rule'], report)} ({row['resource']})"


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"
