"""`jsvd policy log`, `show`, `diff` and `rollback`"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from jsvd.cli import options
from jsvd.cli.errors import CommandError
from jsvd.cli.history import PastTime
from jsvd.cli.reload import ask_for_change, report_change
from jsvd.cli.render import revisions as render
from jsvd.cli.render.output import local_time, print_json, say, warn
from jsvd.cli.revisions import fetch_revision, warn_if_unsaved
from jsvd.daemon.client import ask, find_socket
from jsvd.revisions.diff import changes
from jsvd.revisions.entry import PolicyFiles


@click.group("policy")
def command() -> None:
    """List, show, compare or go back to earlier policies.

    The daemon stores every policy that was in force. Only root, the daemon's user and trusted_users may use
    these commands. A REVISION may be shortened to its first digits.
    """


def _asks_daemon(subcommand: Callable[..., None]) -> Callable[..., None]:
    """Adds -c, --socket and --json."""

    @options.policy_option_with("A policy file, which is read only to find the daemon's socket.")
    @options.socket_option
    @options.json_option
    @functools.wraps(subcommand)
    def run(policy_path: Path, socket_path: Path | None, **others: Any) -> None:
        subcommand(socket_path=find_socket(socket_path, policy_path), **others)

    return run


@command.command("log")
@options.count_option("-n", "--limit", default=50, most=10_000, help="Show the latest N.")
@_asks_daemon
def log(limit: int, socket_path: Path, as_json: bool) -> None:
    """List the policies that were in force, the newest last."""
    answer = ask(socket_path, "policy-log", {"limit": limit})
    warn_if_unsaved(answer)
    if as_json:
        print_json(list(map(render.entry_json, answer["entries"])))
    else:
        render.print_log(answer["entries"])
    if answer["total"] > limit:
        say(f"These are the latest {limit:,} of {answer['total']:,}; -n shows more.", err=True)


@command.command("show")
@click.argument("revision", required=False)
@click.option("--at", "moment", type=PastTime(), help="The one in force then: '2027-03-02 18:00' or '7d'.")
@click.option("--file", "name", metavar="NAME", help="Print only this file, exactly as it was.")
@_asks_daemon
def show(
    revision: str | None, moment: float | None, name: str | None, socket_path: Path, as_json: bool
) -> None:
    """Print the files of a revision; by default, the one in force."""
    if revision is not None and moment is not None:
        raise click.UsageError("Give a REVISION or --at, not both.")
    if moment is not None and moment > time.time():
        raise click.BadParameter("that time has not come yet.", param_hint="--at")
    entry, files = fetch_revision(socket_path, name=revision, at=moment)
    if moment is not None:
        _warn_if_close(moment, entry["replaced_at"])
    if name is not None:
        files = _one_file(files, name)
    if as_json:
        print_json(render.entry_json(entry) | {"files": render.files_json(files)})
    else:
        render.print_revision(entry, files)


def _warn_if_close(moment: float, replaced_at: float | None) -> None:
    """A time that is copied from `jsvd log` or typed has lost its fraction, and perhaps its seconds."""
    unit, length = ("second", 1) if moment % 60 else ("minute", 60)
    if replaced_at and moment % 1 == 0 and replaced_at < moment + length:
        when = f"at {local_time(replaced_at)}, within that {unit}"
        warn(f"this revision was replaced {when}; `jsvd why` names the one that judged a job")


def _one_file(files: PolicyFiles, name: str) -> PolicyFiles:
    path = next(iter(files)).parent / name
    if path not in files:
        raise CommandError(f"That revision has no file {path}. It has: {', '.join(map(str, files))}", 1)
    return {path: files[path]}


@command.command("diff")
@click.argument("old", metavar="A")
@click.argument("new", metavar="[B]", required=False)
@_asks_daemon
def diff(old: str, new: str | None, socket_path: Path, as_json: bool) -> None:
    """Show what changed from A to B; by default, to the one in force.

    Each is a revision or a policy file. Exit status 1 means that there is a difference.
    """
    (old, old_files), (new, new_files) = (_revision_and_files(name, socket_path) for name in (old, new))
    found = list(changes(old_files, new_files, old, new))
    if as_json:
        print_json({"old": old, "new": new, "files": list(map(render.change_json, found))})
    else:
        render.print_changes(found)
    raise click.exceptions.Exit(int(bool(found)))


def _revision_and_files(name: str | None, socket_path: Path) -> tuple[str, PolicyFiles]:
    """`name` is a policy file or a revision; None is the one in force."""
    if name is not None and (Path(name).exists() or not name.isalnum()):
        policy = options.read_policy(Path(name))
        return policy.revision, policy.files
    entry, files = fetch_revision(socket_path, name=name)
    return entry["revision"], files


@command.command("rollback")
@click.argument("revision", required=False)
@_asks_daemon
def rollback(revision: str | None, socket_path: Path, as_json: bool) -> None:
    """Put an earlier policy in force; by default, the previous one.

    It changes none of the policy's files, and lasts, across restarts, until the next reload.
    """
    result = ask_for_change(socket_path, "rollback", name=revision)
    report_change(result, "rolled_back", as_json, " until the next reload")
