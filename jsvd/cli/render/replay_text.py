"""A replay's report in the terminal."""

from typing import Any

from jsvd.cli.render import replay_cost as cost
from jsvd.cli.render import replay_words as words
from jsvd.cli.render.output import say
from jsvd.cli.render.replay_words import TITLES, Report
from jsvd.cli.render.tables import Bar, print_table, shorten

_COLOURS = dict(zip(TITLES, ("red", "yellow", "green", "cyan"), strict=True))
_KILLED = "magenta"
_HEADS = [title.split()[1].title() for title in TITLES.values()]
_USERS_SHOWN = 20
_LINE_LIMIT = 600


def print_report(report: Report) -> None:
    say(words.scope(report))
    if report["jobs"]:
        say(f"Under {report['policy']}: {words.outcome(report)}")
    if report["different"]:
        _print_tables(report)
    if cost.has_cost(report):
        _print_cost(report)
    for kind, heading, samples in words.sample_groups(report):
        say()
        say(heading, _COLOURS[kind])
        for sample in samples:
            say(f"  {words.sample_title(sample)}: {sample['qsub']}")
            for line in words.sample_lines(sample):
                say(f"      {shorten(line, _LINE_LIMIT)}")
    for heading, jobs in cost.sample_groups(report):
        say()
        say(heading, _KILLED)
        for title, used in jobs:
            say(f"  {title}: {used}")
    for title, lines in words.remarks(report):
        say()
        say(f"{title}:")
        for line in lines:
            say(f"  {line}")


def _bars(rows: list[dict[str, Any]]) -> list[Bar]:
    return [[(row[kind], colour) for kind, colour in _COLOURS.items()] for row in rows]


def _print_tables(report: Report) -> None:
    say()
    totals = [
        [title, report[kind], f"{report[kind] / report['jobs']:6.1%}"] for kind, title in TITLES.items()
    ]
    print_table(["", "Jobs", " Share"], totals, [[(report[kind], _COLOURS[kind])] for kind in TITLES])
    say()
    rules, users = report["by_rule"], report["by_user"][:_USERS_SHOWN]
    rows = [[words.marked(row["rule"], report), *map(row.get, TITLES), row["users"]] for row in rules]
    print_table(["By rule", *_HEADS, "Users"], rows, _bars(rules))
    say()
    rows = [[row["user"], *map(row.get, TITLES), row["jobs"]] for row in users]
    print_table(["By user", *_HEADS, "Of jobs"], rows, _bars(users))
    if (more := len(report["by_user"]) - len(users)) > 0:
        say(f"... and {more:,} more; --json and --html list them all.")


def _print_cost(report: Report) -> None:
    say()
    for sentence in cost.sentences(report):
        say(sentence)
    for title, columns, rows, bars in cost.tables(report):
        say()
        heads = (title, *columns)
        # print_table aligns only whole numbers to the right.
        widths = [max(len(str(row[at])) for row in (heads, *rows)) for at in range(len(heads))]
        titles, *aligned = [
            [cell.rjust(widths[at]) if at and isinstance(cell, str) else cell for at, cell in enumerate(row)]
            for row in (heads, *rows)
        ]
        drawn = [[(amount, _COLOURS.get(kind, _KILLED)) for kind, amount in bar.items()] for bar in bars]
        print_table(list(map(str, titles)), aligned, drawn)
    for sentence in cost.unmeasured(report):
        say(sentence)
