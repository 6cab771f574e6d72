"""`jsvd reload`"""

from pathlib import Path

import click

from jsvd.cli.errors import CommandError
from jsvd.cli.options import json_option, socket_option
from jsvd.cli.render.output import print_json, say, warn
from jsvd.daemon.client import ask


@click.command("reload")
@socket_option
@json_option
def command(socket_path: Path | None, as_json: bool) -> None:
    """Make the daemon load its policy file again.

    Jobs in flight finish on the old policy. If the new one has mistakes, the old one stays in force.
    """
    result = ask(socket_path, "reload")
    if as_json:
        print_json(result)
        raise click.exceptions.Exit(0 if result["reloaded"] else 2)
    if not result["reloaded"]:
        outcome = f"Not reloaded: revision {result['revision']} stays in force."
        raise CommandError("\n".join([*result["mistakes"], "", outcome]))
    for warning in result["warnings"]:
        warn(warning)
    say(f"Reloaded: revision {result['revision']} is in force.")
