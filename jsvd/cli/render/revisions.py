"""What `jsvd policy` prints."""

import hashlib
import io
import sys
from collections.abc import Iterable
from typing import Any

import click

from jsvd.cli.render.output import iso_time, local_time, say
from jsvd.cli.render.tables import Cell, print_table
from jsvd.revisions.diff import FileChange
from jsvd.revisions.entry import PolicyFiles

_LINE_COLOURS = {b"+": "green", b"-": "red", b"@": "cyan"}


def entry_json(entry: dict[str, Any]) -> dict[str, Any]:
    return entry | {key: iso_time(entry[key]) for key in ("loaded_at", "replaced_at") if key in entry}


def files_json(files: PolicyFiles) -> list[dict[str, str]]:
    return [
        {"path": str(path), "sha256": hashlib.sha256(content).hexdigest(), "text": _text(content)}
        for path, content in files.items()
    ]


def change_json(change: FileChange) -> dict[str, str]:
    return {"path": str(change.path), "change": change.change, "diff": _text(change.diff)}


def print_log(entries: Iterable[dict[str, Any]]) -> None:
    rows: list[list[Cell]] = []
    for entry in entries:
        if entry["revision"] is None:
            rows.append(["-", "-", "-", "-", 0, 0, f"entry {entry['number']} cannot be read"])
        else:
            head = [local_time(entry["loaded_at"]), entry["revision"], entry["how"], _who(entry)]
            rows.append([*head, entry["rules"], entry["files"], "in force" * entry["in_force"]])
    print_table(["Since", "Revision", "How", "By", "Rules", "Files", "State"], rows)


def print_revision(entry: dict[str, Any], files: PolicyFiles) -> None:
    """Only the files go to stdout, so a single one can be saved as it was."""
    end = f" to {local_time(entry['replaced_at'])}" if entry["replaced_at"] else ""
    span = f"from {local_time(entry['loaded_at'])}{end}"
    say(f"Revision {entry['revision']}, in force {span} ({entry['how']} by {_who(entry)}).", err=True)
    for index, (path, content) in enumerate(files.items()):
        if len(files) > 1:
            if index:
                say()
            say(f"==> {path} <==", "cyan")
        _print_lines(content, coloured=False)


def print_changes(changes: list[FileChange]) -> None:
    for change in changes:
        _print_lines(change.diff, coloured=True)
    if not changes:
        say("The files are the same.", err=True)


def _print_lines(content: bytes, coloured: bool) -> None:
    """A pipe or a file gets the exact bytes. A terminal gets no control characters."""
    if not sys.stdout.isatty():
        click.echo(content, nl=False)
        return
    for line in io.BytesIO(content):
        say(_text(line).rstrip("\r\n").expandtabs(), _LINE_COLOURS.get(line[:1]) if coloured else None)


def _who(entry: dict[str, Any]) -> str:
    if entry["uid"] is None:
        return "SIGHUP"
    user = entry["user"] or f"uid {entry['uid']}"
    return f"{entry['sudo_user']} as {user}" if entry["sudo_user"] else user


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")
