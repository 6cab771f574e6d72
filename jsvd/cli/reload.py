"""`jsvd reload`"""

import os
from pathlib import Path
from typing import Any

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

    Jobs in flight finish on the old policy. If the new one has mistakes, the old one stays in force. A reload
    ends a rollback.
    """
    report_change(ask_for_change(socket_path, "reload"), "reloaded", as_json)


def ask_for_change(socket_path: Path | None, command: str, **arguments: object) -> Any:
    return ask(socket_path, command, {"sudo_user": os.environ.get("SUDO_USER"), **arguments})


def report_change(result: dict[str, Any], done: str, as_json: bool, lasts: str = "") -> None:
    """`done` is the result's key that says whether the policy changed."""
    if as_json:
        print_json(result)
        raise click.exceptions.Exit(0 if result[done] else 2)
    words = done.replace("_", " ")
    if not result[done]:
        outcome = f"Not {words}: revision {result['revision']} stays in force."
        raise CommandError("\n".join([*result["mistakes"], "", outcome]))
    for warning in result["warnings"]:
        warn(warning)
    say(f"{words.capitalize()}: revision {result['revision']} is in force{lasts}.")
