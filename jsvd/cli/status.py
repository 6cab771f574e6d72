"""`jsvd status`"""

from pathlib import Path

import click

from jsvd.cli.options import json_option, socket_option
from jsvd.cli.render.output import print_json
from jsvd.cli.render.status import print_status
from jsvd.daemon.client import ask


@click.command("status")
@socket_option
@json_option
def command(socket_path: Path | None, as_json: bool) -> None:
    """Show the daemon's policy, drain, workers, lookups and history."""
    status = ask(socket_path, "status", seconds=10)
    if as_json:
        print_json(status)
    else:
        print_status(status)
