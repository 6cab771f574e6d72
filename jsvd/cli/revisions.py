"""The requests about revisions that `policy`, `replay` and `compare` share."""

from pathlib import Path
from typing import Any

from jsvd.cli.errors import CommandError
from jsvd.cli.render.output import warn
from jsvd.daemon.client import ask
from jsvd.revisions.entry import PolicyFiles, RevisionError, unpack_files


def fetch_revision(socket_path: Path | None, **which: object) -> tuple[dict[str, Any], PolicyFiles]:
    """The entry and the files of the revision with this `name`, or in force `at` a time, or in force now."""
    page = ask(socket_path, "policy-files", {"offset": 0, **which})
    warn_if_unsaved(page)
    entry, packed = page["entry"], page["part"]
    while page["part"] and len(packed) < page["size"]:
        page = ask(socket_path, "policy-files", {"offset": len(packed), "number": entry["number"]})
        packed += page["part"]
    try:
        return entry, unpack_files(packed)
    except RevisionError as error:
        raise CommandError(f"Revision {entry['revision']} cannot be used: {error}.", 1) from None


def warn_if_unsaved(answer: dict[str, Any]) -> None:
    if answer["error"]:
        warn(f"the latest revisions are not stored, and a restart would lose them: {answer['error']}")
