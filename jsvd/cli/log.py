"""`jsvd log`"""

from pathlib import Path
from typing import Any

import click

from jsvd.cli.history import ask_history, since_option, until_option, user_option
from jsvd.cli.options import count_option, json_option, socket_option
from jsvd.cli.render.history import print_log
from jsvd.cli.render.output import print_json, say
from jsvd.cli.render.why import OUTCOME_WORDS, job_json
from jsvd.history.record import read_record
from jsvd.job.resources import Resources
from jsvd.job.verdicts import SIDES

_VERDICTS = {word: verdict for verdict, past in OUTCOME_WORDS.items() for word in (verdict, past)}


@click.command("log")
@since_option
@until_option
@user_option
@click.option(
    "--verdict",
    "verdicts",
    type=click.Choice(list(_VERDICTS)),
    multiple=True,
    metavar="V",
    help="Only accept, correct, reject, defer or unanswered; may be repeated.",
)
@click.option(
    "--rule", metavar="NAME", help="Only jobs that this rule changed, refused, exempted or failed on."
)
@click.option("--audit", is_flag=True, default=None, help="Only jobs that a rule in audit mode would affect.")
@click.option("--project", metavar="P", help="Only this project's jobs.")
@click.option("--queue", metavar="Q", help="Only jobs that name this queue.")
@click.option("--name", metavar="GLOB", help="Only jobs whose name matches this pattern.")
@click.option("--side", type=click.Choice(SIDES), help="Only jobs last seen by this JSV.")
@count_option("-n", "--limit", default=20, most=100_000, help="Show the latest N jobs.")
@socket_option
@json_option
def command(
    verdicts: tuple[str, ...], limit: int, socket_path: Path | None, as_json: bool, **filters: Any
) -> None:
    """List recent decisions, the newest last.

    Users see their own jobs; root and trusted_users see everyone's.
    """
    filters["verdicts"] = ",".join(_VERDICTS[word] for word in verdicts) or None
    filters["audit"] = filters["audit"] or None
    records: list[bytes] = []
    before = None
    while len(records) <= limit:  # one more than is shown, to know whether there are more
        wanted = limit + 1 - len(records)
        answer = ask_history(socket_path, "log", not records, before=before, limit=wanted, **filters)
        records += answer["records"]
        if (before := answer["next"]) is None:
            break
    jobs, resources = map(read_record, reversed(records[:limit])), Resources(answer["resources"])
    if as_json:
        print_json([job_json(entries, resources) for entries in jobs])
    elif not records:
        say(f"No job{' of yours' * bool(answer['owner'])} in the history matches.")
    else:
        print_log(jobs, resources)
        if len(records) > limit:
            say(f"These are the latest {limit:,}; -n shows more.", err=True)
