"""Printing a line or JSON, and the words, colours and time formats that all commands share."""

import json
from datetime import datetime
from typing import Any

import click

from jsvd.job.edits import Edit
from jsvd.job.text import local_time as local_time
from jsvd.job.text import printable, show

COLOURS = {"accept": "green", "correct": "cyan", "reject": "red", "defer": "yellow", "error": "red"}
PAST_TENSE = {"accept": "accepted", "correct": "changed", "reject": "rejected", "defer": "deferred"}


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def say(text: str = "", colour: str | None = None, err: bool = False) -> None:
    """Print one line that may hold a job's text."""
    click.secho(printable(text), fg=colour, err=err)


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow", err=True)


def iso_time(stamp: float | None) -> str | None:
    return None if stamp is None else datetime.fromtimestamp(stamp).astimezone().isoformat(timespec="seconds")


def edit_json(edit: Edit) -> dict[str, Any]:
    values = (one if isinstance(one, str | int | tuple | None) else show(one) for one in edit)
    return dict(zip(edit._fields, values, strict=True))
