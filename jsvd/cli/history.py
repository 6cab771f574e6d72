"""The options and the query that `why`, `log`, `stats` and `replay` share."""

import contextlib
import re
import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click

from jsvd.cli.errors import CommandError
from jsvd.cli.render.output import warn
from jsvd.daemon.client import ask
from jsvd.history.record import FORMAT, unpack
from jsvd.job.values import Duration


class PastTime(click.ParamType):  # type: ignore[type-arg]
    """Seconds since 1970, from a span back (`7d`), a local date or time, the last `08:00`, or `today`."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        now = datetime.now()
        with contextlib.suppress(ValueError, OverflowError):
            if re.fullmatch(r"-?([0-9.]+[wdhms])+", value):
                return time.time() - float(Duration(value.lstrip("-")))
            if value in ("today", "yesterday"):
                day = now.date() - timedelta(days=value == "yesterday")
                return datetime.combine(day, datetime.min.time()).timestamp()
            if re.fullmatch("[0-9]{1,2}:[0-9]{2}", value):
                moment = datetime.combine(now, datetime.strptime(value, "%H:%M").time())
                return (moment - timedelta(days=moment > now)).timestamp()
            return datetime.fromisoformat(value).timestamp()
        examples = "'7d', '2h', '2027-03-02', '2027-03-02 18:00' or 'today'"
        self.fail(f"{value!r} is not a time: write {examples}.", param, ctx)


since_option = click.option(
    "--since", type=PastTime(), help="Only jobs from this time on: '7d', '2h', '2027-03-02 18:00' or 'today'."
)
until_option = click.option("--until", type=PastTime(), help="Only jobs before this time.")
user_option = click.option("--user", metavar="U", help="Only this user's jobs.")


def ask_history(
    socket_path: Path | None, command: str, warns: bool = True, **arguments: Any
) -> dict[str, Any]:
    since, until = arguments.get("since"), arguments.get("until")
    if since is not None and until is not None and since >= until:
        raise CommandError("--since must be earlier than --until.")
    given = {name: value for name, value in arguments.items() if value is not None}
    answer: dict[str, Any] = unpack(ask(socket_path, command, given))
    if answer["format"] != FORMAT:
        raise CommandError("The daemon and this command are different versions: restart the daemon.", 1)
    if answer["error"] and warns:
        warn(f"the latest jobs are missing; the history cannot be written: {answer['error']}")
    return answer
