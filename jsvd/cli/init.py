"""`jsvd init`"""

import contextlib
import os
import shlex
import stat
import sys
from pathlib import Path

import click

from jsvd.cli.errors import CommandError
from jsvd.cli.installation import admin_user, options_for, programs, system_files
from jsvd.cli.options import policy_option
from jsvd.cli.render.output import say, warn
from jsvd.cli.starter import starter_policy
from jsvd.cluster.cell import Cell, ClusterError
from jsvd.protocol.frames import DEFAULT_SOCKET

_SOCKET_LIMIT = 107
_PRIVATE_IN_SANDBOX = ("/tmp", "/var/tmp")


@click.command("init")
@policy_option
@click.option(
    "--socket",
    "socket_path",
    type=click.Path(path_type=Path),
    envvar="JSVD_SOCKET",
    default=DEFAULT_SOCKET,
    help=f"Where the daemon is to listen; else $JSVD_SOCKET, else {DEFAULT_SOCKET}.",
)
@click.option(
    "--destdir",
    type=click.Path(path_type=Path, file_okay=False),
    default="/",
    metavar="DIR",
    help="Write the files beneath this folder, to look at them first.",
)
@click.option("--no-cluster", is_flag=True, help="Do not ask qconf: declare no resources.")
def command(policy_path: Path, socket_path: Path, destdir: Path, no_cluster: bool) -> None:
    """Write a starter policy, systemd units and the shim's settings.

    The policy is in audit mode, and declares the resources of the cell that SGE_ROOT and SGE_CELL name.
    No file is overwritten, and the cluster is not changed.
    """
    policy, socket = (Path(os.path.abspath(path)) for path in (policy_path, socket_path))
    cell, folder = Cell(), programs()
    if len(bytes(socket)) > _SOCKET_LIMIT or '"' in str(socket):
        raise CommandError(f"A socket's path has at most {_SOCKET_LIMIT} bytes and no quote: choose another.")
    for path in (policy, socket, folder, cell.directory):
        if not str(path).isprintable():
            raise CommandError(f"A unit cannot name {str(path)!r}: choose a path without control characters.")
    environment = {"SGE_ROOT": str(cell.directory.parent), "SGE_CELL": cell.directory.name}
    if port := os.environ.get("SGE_QMASTER_PORT"):
        environment["SGE_QMASTER_PORT"] = port
    text, present_jsv = (
        (starter_policy({}, None, "sgeadmin", socket), "") if no_cluster else _read(cell, socket)
    )

    for path, content in {policy: text, **system_files(folder, policy, socket, environment)}.items():
        target = destdir / path.relative_to("/")
        say(f"{_write(target, content)} {target}")
    for path in (folder, Path(sys.executable).resolve(), policy, socket, cell.directory):
        if obstacle := _obstacle(path):
            warn(f"the service will not reach {path}: {obstacle}")

    shim = str(folder / "jsvshim")
    say()
    say("Next, as root:" if destdir == Path("/") else "Once the files are in place, as root:")
    say("  systemd-sysusers jsvd.conf")
    say("  systemctl daemon-reload")
    say("  systemctl enable --now jsvd")
    say(f"  qconf -mconf    # and set: jsv_url {shim}")
    say(f"  {shlex.join([str(folder / 'jsvd'), 'doctor', *options_for(policy, socket)])}")
    if present_jsv.lower() not in ("", "none") and not present_jsv.endswith(shim):
        say()
        say(f"jsv_url is now {present_jsv}, and a policy in audit mode enforces nothing.", "yellow")
        say('To keep that JSV in force, add a rule with use = "jsv" and write mode = "enforce" first.')


def _read(cell: Cell, socket: Path) -> tuple[str, str]:
    """The policy for this cell, and its present jsv_url."""
    from jsvd.cluster.read import read_complexes, read_configuration, read_engine

    try:
        text = starter_policy(read_complexes(cell), read_engine(cell), admin_user(cell), socket)
        return text, read_configuration(cell).get("jsv_url", "")
    except ClusterError as error:
        advice = "Source the cell's settings.sh and try again, or do without it: jsvd init --no-cluster"
        raise CommandError(f"Nothing was written: {error}.\n{advice}", 1) from None


def _write(path: Path, text: str) -> str:
    mask = os.umask(0o022)  # the service and every submitter's shim read these
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            return "Kept "
        with contextlib.ExitStack() as on_error:
            with path.open("x", encoding="utf-8") as file:
                on_error.callback(path.unlink)  # or the next run would keep half a file
                file.write(text)
            on_error.pop_all()
    except OSError as error:
        advice = "Run this as root, or write the files elsewhere with --destdir DIR."
        raise CommandError(f"Cannot write {path}: {error.strerror}. {advice}", 1) from None
    finally:
        os.umask(mask)
    return "Wrote"


def _obstacle(path: Path) -> str | None:
    for folder in reversed((path, *path.parents)):
        if str(folder) in _PRIVATE_IN_SANDBOX:
            return f"it has a {folder} of its own. Move it."
        if os.path.isdir(folder) and not folder.stat().st_mode & stat.S_IXOTH:
            return f"other users cannot enter {folder}. Move it, or: chmod o+x {shlex.quote(str(folder))}"
    return None
