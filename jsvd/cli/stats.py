"""`jsvd stats`"""

from pathlib import Path
from typing import Any

import click

from jsvd.cli.history import ask_history, since_option, until_option, user_option
from jsvd.cli.options import count_option, json_option, socket_option
from jsvd.cli.render.history import print_stats


@click.command("stats")
@since_option
@until_option
@user_option
@click.option(
    "--by",
    type=click.Choice(["verdict", "user", "project", "queue", "rule", "hour"]),
    default="verdict",
    help="What to count by. `hour` is the hour of the day. [default: verdict]",
)
@count_option("-n", "--limit", default=30, most=10_000, help="Show the N largest rows.")
@socket_option
@json_option
def command(by: str, socket_path: Path | None, as_json: bool, **filters: Any) -> None:
    """Count the submissions in the history.

    Users see their own jobs; root and trusted_users see everyone's.
    """
    answer = ask_history(socket_path, "stats", by=by, **filters)
    print_stats(answer, by, filters["user"], as_json)
