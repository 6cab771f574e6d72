"""The tables that `jsvd log` and `jsvd stats` print."""

from collections.abc import Iterable, Sequence
from typing import Any

from jsvd.cli.render.output import PAST_TENSE, iso_time, local_time, print_json, say
from jsvd.cli.render.tables import Cell, print_table, shorten
from jsvd.cli.render.why import OUTCOME_COLOURS, OUTCOME_WORDS, summary
from jsvd.history.record import StoredDecision, verdict_of
from jsvd.job.resources import Resources
from jsvd.job.text import counted

_SUMMARY_LIMIT = 200
_OUTCOMES = {**PAST_TENSE, "accept": "exempted", "error": "failed"}
_COLOURS = {**OUTCOME_COLOURS, "excepted": "cyan"}


def print_log(jobs: Iterable[Sequence[StoredDecision]], resources: Resources) -> None:
    rows: list[list[Cell]] = []
    colours = []
    for entries in jobs:
        last, verdict = entries[-1], verdict_of(entries)
        who = [str(last.job_id or "-"), last.params["USER"], shorten(last.params.get("N", ""), 24)]
        what = shorten(summary(entries, resources), _SUMMARY_LIMIT)
        rows.append([local_time(last.time), *who, OUTCOME_WORDS[verdict], what])
        colours.append(None if verdict in ("accept", "correct") else OUTCOME_COLOURS[verdict])
    print_table(["Time", "Job", "User", "Name", "Verdict", "Reasons or changes"], rows, colours=colours)


def print_stats(answer: dict[str, Any], by: str, user: str | None, as_json: bool) -> None:
    verdicts = OUTCOME_WORDS if answer["total"].get("unanswered") else PAST_TENSE
    words = _OUTCOMES if by == "rule" else verdicts
    found = answer["rows"]
    if any(counts.get("excepted") for _, _, counts in found):
        words = {**words, "excepted": "excepted"}
    if by == "hour" and found:
        counts = {name: one for name, _, one in found}
        found = [(name, "", counts.get(name, {})) for name in (f"{hour:02}:00" for hour in range(24))]
    rows = [
        {by: name or None, **({"mode": mode} if mode else {}), **_filled(counts, *words)}
        for name, mode, counts in found
    ]
    total = _filled(answer["total"], *verdicts)
    if as_json:
        span = {key: iso_time(answer[key]) for key in ("first", "last")}
        print_json({"by": by, **span, "total": total, "rows": rows, "more_rows": answer["more"]})
        return
    whose = f" of {name}" if (name := answer["owner"] or user) else ""
    if not total["jobs"]:
        say(f"No job{whose} in the history matches.")
        return
    period = " to ".join(local_time(answer[key], seconds=False) for key in ("first", "last"))
    say(f"{counted(total['jobs'], 'job', commas=True)}{whose}, from {period}.")
    say()
    if not rows:
        say("No rule did anything to them.")
        return
    shown = [] if by == "verdict" else list(words)
    table: list[list[Cell]] = []
    for row in rows:
        share = f"{row['jobs'] / total['jobs']:5.0%}"
        table.append([_title(row, by), row["jobs"], share, *(row[key] for key in shown), row["slots"]])
    heads = [by.title(), "Jobs", "Share", *(words[key].title() for key in shown), "Slots"]
    print_table(heads, table, [[(row[key], _COLOURS[key]) for key in words] for row in rows])
    if answer["more"]:
        say(f"... and {answer['more']:,} more; -n shows them.")


def _filled(counts: dict[str, int], *keys: str) -> dict[str, Any]:
    return {key: counts.get(key, 0) for key in ("jobs", "slots", *keys)}


def _title(row: dict[str, Any], by: str) -> str:
    if by == "verdict":
        return OUTCOME_WORDS[row[by]]
    mode = row.get("mode", "enforce")
    return f"{row[by] or '(none)'}{f' ({mode})' * (mode != 'enforce')}"
