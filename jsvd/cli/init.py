"""`jsvd init`"""

import os
import shlex
import sys
from pathlib import Path

import click

from jsvd.cli.errors import CommandError
from jsvd.cli.options import policy_option
from jsvd.cli.render.output import say, warn
from jsvd.cluster.cell import Cell
from jsvd.install.changeover import old_units, plan_changeover
from jsvd.install.files import options_for, programs, sandbox_obstacle, system_files, write_new
from jsvd.install.package import is_packaged
from jsvd.install.starter import starter_for_cell, starter_policy
from jsvd.protocol.frames import DEFAULT_SOCKET

_SOCKET_LIMIT = 107


@click.command("init")
@policy_option
@click.option(
    "--socket",
    "socket_path",
    type=click.Path(path_type=Path),
    envvar="JSVD_SOCKET",
    default=DEFAULT_SOCKET,
    help=f"The socket that the daemon will listen on. [default: $JSVD_SOCKET, or {DEFAULT_SOCKET}]",
)
@click.option(
    "--destdir",
    type=click.Path(path_type=Path, file_okay=False),
    default="/",
    metavar="DIR",
    help="Write the files under this directory, so that you can read them first.",
)
@click.option("--no-cluster", is_flag=True, help="Do not run qconf. The policy then declares no resources.")
def command(policy_path: Path, socket_path: Path, destdir: Path, no_cluster: bool) -> None:
    """Write a starter policy, and the settings of the service and the shim.

    The policy is in audit mode, and declares the resources of the cell that SGE_ROOT and SGE_CELL name.
    No file is overwritten, and the cluster is not changed.

    Installed from a .deb or an .rpm, it writes drop-ins for the package's units, and otherwise whole units.
    If the package finds the units of an earlier installation, it only copies their settings into drop-ins,
    and prints how to change over.
    """
    if is_packaged() and (old := old_units()):
        _change_over(old, destdir)
        return
    policy, socket = (Path(os.path.abspath(path)) for path in (policy_path, socket_path))
    cell, directory = Cell(), programs()
    if len(bytes(socket)) > _SOCKET_LIMIT or '"' in str(socket):
        raise CommandError(f"A socket's path has at most {_SOCKET_LIMIT} bytes and no quote: choose another.")
    for path in (policy, socket, directory, cell.directory):
        if not str(path).isprintable():
            raise CommandError(f"A unit cannot name {str(path)!r}: choose a path without control characters.")
    text, present_jsv = starter_policy({}, None, "sgeadmin", socket), ""
    if not no_cluster:
        text, present_jsv = starter_for_cell(cell, socket)

    _write({policy: text, **system_files(directory, policy, socket)}, destdir)
    for path in (directory, Path(sys.executable).resolve(), policy, socket, cell.directory):
        if obstacle := sandbox_obstacle(path):
            warn(f"the service will not reach {path}: {obstacle}")

    shim = str(directory / "jsvshim")
    _introduce_commands(destdir)
    if not is_packaged():
        say("  systemd-sysusers jsvd.conf")
    say("  systemctl daemon-reload")
    say("  systemctl enable --now jsvd")
    say(f"  qconf -mconf    # and set: jsv_url {shim}")
    say(f"  {shlex.join([str(directory / 'jsvd'), 'doctor', *options_for(policy, socket)])}")
    say()
    say(f"So that users can ask about their jobs, copy {directory / 'qwhy'} to their PATH on submit hosts.")
    if present_jsv.lower() not in ("", "none") and not present_jsv.endswith(shim):
        say()
        say(f"jsv_url is now {present_jsv}, and a policy in audit mode enforces nothing.", "yellow")
        say('To keep that JSV in force, add a rule with use = "jsv" and write mode = "enforce" first.')


def _change_over(old: list[Path], destdir: Path) -> None:
    plan = plan_changeover(old)
    say(f"{old[0]} belongs to an earlier installation. Its paths and its cell are kept.")
    _write(plan.drop_ins, destdir)
    for difference in plan.differences:
        warn(f"{difference}, unlike the package's unit. To keep that, use `systemctl edit`.")
    _introduce_commands(destdir)
    for line in plan.commands:
        say(f"  {line}")
    say()
    say("Jobs can be submitted meanwhile. Leave jsv_url as it is, and then run `jsvd doctor`.")


def _write(files: dict[Path, str], destdir: Path) -> None:
    for path, content in files.items():
        target = destdir / path.relative_to("/")
        say(f"{'Wrote' if write_new(target, content) else 'Kept '} {target}")


def _introduce_commands(destdir: Path) -> None:
    say()
    say("Next, as root:" if destdir == Path("/") else "Once the files are in place, as root:")
