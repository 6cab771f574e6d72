"""Finds this installation's programs, and writes the files that systemd and the shim need."""

import contextlib
import os
import shlex
import shutil
import stat
import sys
import sysconfig
from pathlib import Path

from jsvd.cluster.cell import Cell
from jsvd.cluster.read import read_bootstrap
from jsvd.install.package import PACKAGE_PROGRAMS, is_packaged
from jsvd.install.units import LOCAL_UNITS, SERVICE, SOCKET, drop_in, drop_in_path, shipped, word
from jsvd.job.errors import JsvdError
from jsvd.policy.cell import cell_variables
from jsvd.policy.paths import DEFAULT_POLICY
from jsvd.protocol.frames import DEFAULT_SOCKET

SHIM_SETTINGS = Path("/etc/jsvd/jsvshim.conf")
SYSUSERS = Path("/etc/sysusers.d/jsvd.conf")
_PRIVATE_IN_SANDBOX = ("/tmp", "/var/tmp")
_SERVICE_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")  # systemd's
_SHIM_SETTINGS = """\
# Settings of jsvshim, which reads them again within a second. Every user must be able to read this file.

socket = "{socket}"

# What happens to a job when the daemon gives no answer: defer, or accept it unchecked.
on_failure = defer

# How long a job waits for the daemon. This is the most that lockstep allows, to give a restart time.
timeout_ms = 4500

# lockstep, or plain for an engine that does not support it.
handshake = lockstep
"""


class InstallError(JsvdError):
    """A file cannot be found or written. The text names the cause and the fix."""


def programs() -> Path:
    """The directory of jsvd and jsvshim. Symlinks in its path are kept, since an upgrade changes one."""
    if is_packaged():
        return PACKAGE_PROGRAMS
    command = Path(os.path.abspath(sys.argv[0]))
    while command.is_symlink() and not command.with_name("jsvshim").exists():
        command = Path(os.path.abspath(command.parent / command.readlink()))
    for directory in (command.parent, Path(sysconfig.get_path("scripts"))):
        if (directory / "jsvd").is_file() and (directory / "jsvshim").is_file():
            return directory
    raise InstallError(
        "jsvshim is not installed beside jsvd. Install the package with pip, which compiles it."
    )


def admin_user(cell: Cell) -> str:
    """The user as whom qmaster runs its JSV."""
    user = read_bootstrap(cell).get("admin_user", "none")
    return "root" if user.lower() == "none" else user


def system_files(directory: Path, policy: Path, socket: Path) -> dict[Path, str]:
    """The text of each file except the policy, by its path."""
    environment = cell_variables(None)
    if port := os.environ.get("SGE_QMASTER_PORT"):
        environment["SGE_QMASTER_PORT"] = port
    variables = [" ".join(word(f"{name}={value}") for name, value in environment.items())]
    if engine_bin := _engine_programs():
        variables.append(word("PATH=" + ":".join([engine_bin, *_SERVICE_PATH])))
    command = word(directory / "jsvd")
    # systemd expands $ in a command's arguments, and nowhere else.
    policy_word, socket_word = (word(path).replace("$", "$$") for path in (policy, socket))
    commands = {
        "ExecStart": f"{command} serve -c {policy_word}",
        "ExecReload": f"{command} reload --socket {socket_word}",
    }
    listen = {"ListenStream": str(socket).replace("%", "%%")}
    files = {SHIM_SETTINGS: _SHIM_SETTINGS.format(socket=socket)}
    if is_packaged():  # it has brought the units and the user
        service = [*commands.items(), *(("Environment", line) for line in variables)]
        texts = {SOCKET: drop_in(SOCKET, listen.items()), SERVICE: drop_in(SERVICE, service)}
        return files | {drop_in_path(name): text for name, text in texts.items() if text}
    return files | {
        LOCAL_UNITS / SOCKET: shipped(SOCKET, **listen),
        LOCAL_UNITS / SERVICE: shipped(SERVICE, **commands, Environment="\nEnvironment=".join(variables)),
        SYSUSERS: shipped("jsvd.sysusers"),
    }


def options_for(policy: Path, socket: Path) -> list[str]:
    """The options that another `jsvd` command needs to find this policy and socket."""
    words = ["-c", str(policy)] * (policy != DEFAULT_POLICY)
    return words + ["--socket", str(socket)] * (str(socket) != DEFAULT_SOCKET)


def _engine_programs() -> str | None:
    """The directory of this shell's qconf, unless a service finds that anyway.

    Without it, the service would run no qconf for a lookup, or that of another engine, which hangs.
    """
    path = os.path.dirname(shutil.which("qconf") or "")
    return path if os.path.isabs(path) and path.isprintable() and path not in _SERVICE_PATH else None


def write_new(path: Path, text: str) -> bool:
    """Write a file that all users can read. If the file exists, leave it as it is and return False."""
    mask = os.umask(0o022)  # the service and every submitter's shim read these
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            return False
        with contextlib.ExitStack() as on_error:
            with path.open("x", encoding="utf-8") as file:
                on_error.callback(path.unlink)  # or the next run would keep half a file
                file.write(text)
            on_error.pop_all()
    except OSError as error:
        advice = "Run this as root, or write the files elsewhere with --destdir DIR."
        raise InstallError(f"Cannot write {path}: {error.strerror}. {advice}") from None
    finally:
        os.umask(mask)
    return True


def sandbox_obstacle(path: Path) -> str | None:
    """Why the service could not reach this path, and the fix. None if it can."""
    for directory in reversed((path, *path.parents)):
        if str(directory) in _PRIVATE_IN_SANDBOX:
            return f"it has a {directory} of its own. Move it."
        if os.path.isdir(directory) and not directory.stat().st_mode & stat.S_IXOTH:
            return (
                f"other users cannot enter {directory}. Move it, or: chmod o+x {shlex.quote(str(directory))}"
            )
    return None
