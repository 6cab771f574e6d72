"""`jsvd stats`"""

from pathlib import Path
from typing import Any

import click

from jsvd.cli import past
from jsvd.cli.common import COLOURS, json_option, print_json, say, socket_option
from jsvd.job.verdicts import VERDICTS

_OUTCOMES = {**past.PAST_TENSE, "accept": "exempted", "error": "failed"}


@click.command("stats")
@past.since_option
@past.until_option
@past.user_option
@click.option(
    "--by",
    type=click.Choice(["verdict", "user", "project", "queue", "rule", "hour"]),
    default="verdict",
    help="What each row is; an hour is one of the day.",
)
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10_000), default=30, metavar="N", help="The N largest; 30."
)
@socket_option
@json_option
def command(by: str, socket_path: Path | None, as_json: bool, **filters: Any) -> None:
    """Count the submissions in the history.

    Users see their own jobs; root and trusted_users see everyone's.
    """
    from jsvd.cli.tables import Cell, print_table

    answer = past.ask_history(socket_path, "stats", by=by, **filters)
    words = _OUTCOMES if by == "rule" else past.PAST_TENSE
    found = answer["rows"]
    if by == "hour" and found:
        counts = {name: one for name, _, one in found}
        found = [(name, "", counts.get(name, {})) for name in (f"{hour:02}:00" for hour in range(24))]
    rows = [
        {by: name or None, **({"mode": mode} if mode else {}), **_filled(counts, *words)}
        for name, mode, counts in found
    ]
    total = _filled(answer["total"], *VERDICTS)
    if as_json:
        span = {key: past.iso(answer[key]) for key in ("first", "last")}
        print_json({"by": by, **span, "total": total, "rows": rows, "more_rows": answer["more"]})
        return
    whose = f" of {name}" if (name := answer["owner"] or filters["user"]) else ""
    if not total["jobs"]:
        say(f"No job{whose} in the history matches.")
        return
    period = " to ".join(past.clock(answer[key], seconds=False) for key in ("first", "last"))
    say(f"{past.counted(total['jobs'], 'job')}{whose}, from {period}.")
    say()
    if not rows:
        say("No rule did anything to them.")
        return
    shown = [] if by == "verdict" else list(words)
    table: list[list[Cell]] = [
        [
            _title(row, by),
            row["jobs"],
            f"{row['jobs'] / total['jobs']:5.0%}",
            *map(row.__getitem__, shown),
            row["slots"],
        ]
        for row in rows
    ]
    heads = [by.title(), "Jobs", "Share", *(words[key].title() for key in shown), "Slots"]
    print_table(heads, table, [[(row[key], COLOURS[key]) for key in words] for row in rows])
    if answer["more"]:
        say(f"... and {answer['more']:,} more; -n shows them.")


def _filled(counts: dict[str, int], *keys: str) -> dict[str, Any]:
    return {key: counts.get(key, 0) for key in ("jobs", "slots", *keys)}


def _title(row: dict[str, Any], by: str) -> str:
    if by == "verdict":
        return past.PAST_TENSE[row[by]]
    return f"{row[by] or '(none)'}{' (audit)' * (row.get('mode') == 'audit')}"
