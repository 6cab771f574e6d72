"""The requests about revisions that `policy`, `replay` and `compare` share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jsvd.cli.errors import CommandError
from jsvd.cli.render.output import warn
from jsvd.daemon.client import ask
from jsvd.revisions.entry import PolicyFiles, RevisionError, unpack_files

if TYPE_CHECKING:
    from jsvd.policy.policy import Policy


def fetch_revision(
    socket_path: Path | None, senders: set[int] | None = None, **which: object
) -> tuple[dict[str, Any], PolicyFiles]:
    """The entry and the files of the revision with this `name`, or in force `at` a time, or in force now.

    `senders` is as for `ask`.
    """
    page = ask(socket_path, "policy-files", {"offset": 0, **which}, senders=senders)
    warn_if_unsaved(page)
    entry, packed = page["entry"], page["part"]
    while page["part"] and len(packed) < page["size"]:
        rest = {"offset": len(packed), "number": entry["number"]}
        page = ask(socket_path, "policy-files", rest, senders=senders)
        packed += page["part"]
    try:
        return entry, unpack_files(packed)
    except RevisionError as error:
        raise CommandError(f"Revision {entry['revision']} cannot be used: {error}.", 1) from None


def load_revision(socket_path: Path | None, name: str) -> "Policy":
    """A revision that is safe to run here. Its `path` is where it was loaded from, and may now hold another.

    The daemon's user can write the store, so running a revision's code would give that user our rights.
    """
    from jsvd.lookups.users import find_user
    from jsvd.policy.load import load_policy
    from jsvd.rules import BUILTINS

    senders: set[int] = set()
    entry, files = fetch_revision(socket_path, senders, name=name)
    policy = load_policy(next(iter(files)), BUILTINS, files)  # this runs none of its code
    code = [f"the rule {rule.name}" for rule in policy.rules if rule.dependencies.site_code]
    code += [f"the lookup {name}" for name, lookup in policy.lookups.items() if lookup.command]
    if code and (others := senders - {0, os.geteuid()}):
        user = passwd.name if (passwd := find_user(min(others))) else f"'#{min(others)}'"
        raise CommandError(
            f"Revision {name} would run code with your rights ({code[0]}), "
            f"and the daemon's user, {user}, can change stored revisions.\n"
            f"Run this command as that user, with sudo -u {user}. "
            f"Or read the files with `jsvd policy show {name}`, save them, and name the saved policy."
        )
    for changed in (one for one, content in policy.files.items() if files.get(one) != content):
        warn(f"{changed} has changed since revision {entry['revision']}, and runs as it is now")
    return policy


def warn_if_unsaved(answer: dict[str, Any]) -> None:
    if answer["error"]:
        warn(f"the latest revisions are not stored, and a restart would lose them: {answer['error']}")
