"""`jsvd drain`"""

import grp
from datetime import datetime
from pathlib import Path

import click

from jsvd.cli.options import FutureTime, json_option, socket_option
from jsvd.cli.render.output import print_json, say, warn
from jsvd.daemon.client import ask
from jsvd.daemon.drain import MESSAGE_LIMIT


@click.command("drain")
@click.argument("state", type=click.Choice(["on", "off"]))
@click.option("--message", metavar="TEXT", help="The message that submitters see.")
@click.option("--until", type=FutureTime(), help="End the drain at: '2027-03-06 20:00', '18:00' or '2h'.")
@click.option("--except-group", "groups", metavar="G", multiple=True, help="A group that may still submit.")
@socket_option
@json_option
def command(
    state: str,
    message: str | None,
    until: datetime | None,
    groups: tuple[str, ...],
    socket_path: Path | None,
    as_json: bool,
) -> None:
    """Defer every submission, or stop doing so.

    A drain survives a restart. Jobs already queued or running are not touched.
    """
    if state == "off" and (message or until or groups):
        raise click.UsageError("`drain off` takes no --message, --until or --except-group.")
    if until and until <= datetime.now().astimezone():
        raise click.BadParameter(f"{until:%Y-%m-%d %H:%M} has passed.", param_hint="--until")
    if len(message or "") > MESSAGE_LIMIT:
        raise click.BadParameter(f"keep it to {MESSAGE_LIMIT:,} characters.", param_hint="--message")
    names = [name for group in groups for name in map(str.strip, group.split(",")) if name]
    for name in names:
        try:
            grp.getgrnam(name)
        except KeyError:
            warn(f"this host knows no group {name}")
    wanted = {
        "message": " ".join((message or "").split()) or None,
        "until": until and until.timestamp(),
        "except_groups": names,
    }
    drain = ask(socket_path, "drain", wanted if state == "on" else {})
    if as_json:
        print_json({"drain": drain})
    elif drain:
        exceptions = f", except for {', '.join(names)}" if names else ""
        say(f"Draining{exceptions}. Submitters read: {drain['reason']}")
    else:
        say("Not draining: jobs are checked as usual.")
