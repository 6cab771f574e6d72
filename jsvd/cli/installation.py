"""Where this installation's programs are, and the files that tell systemd and the shim so."""

import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

import jsvd
from jsvd.cli.errors import CommandError
from jsvd.cluster import parse
from jsvd.cluster.cell import Cell, ClusterError
from jsvd.policy.paths import DEFAULT_POLICY
from jsvd.protocol.frames import DEFAULT_SOCKET

SHIM_SETTINGS = Path("/etc/jsvd/jsvshim.conf")
_UNITS = Path("/etc/systemd/system")
_SHIM_SETTINGS = """\
# Settings of jsvshim, which reads them again within a second. Every user must be able to read this file.

socket = "{socket}"

# What becomes of a job when the daemon gives no answer: defer, or accept it unchecked.
on_failure = defer

# How long a job waits for the daemon. This is the most that lockstep allows, to give a restart time.
timeout_ms = 4500

# lockstep, or plain for an engine that does not take it.
handshake = lockstep
"""


def programs() -> Path:
    """The folder of jsvd and jsvshim. A link on the way to it is kept, since an upgrade moves that link."""
    command = Path(os.path.abspath(sys.argv[0]))
    while command.is_symlink() and not command.with_name("jsvshim").exists():
        command = Path(os.path.abspath(command.parent / command.readlink()))
    for folder in (command.parent, Path(sysconfig.get_path("scripts"))):
        if (folder / "jsvd").is_file() and (folder / "jsvshim").is_file():
            return folder
    raise CommandError(
        "jsvshim is not installed beside jsvd. Install the package with pip, which compiles it.", 1
    )


def admin_user(cell: Cell) -> str:
    """The user as whom qmaster runs its JSV."""
    path = cell.directory / "common/bootstrap"
    try:
        user = parse.settings(path.read_text(errors="replace")).get("admin_user", "none")
    except OSError as error:
        raise ClusterError(f"cannot read {path}: {error.strerror}; make it readable for this user") from None
    return "root" if user.lower() == "none" else user


def system_files(folder: Path, policy: Path, socket: Path, environment: Mapping[str, str]) -> dict[Path, str]:
    """The text of each file but the policy, by where it belongs."""
    command = _word(folder / "jsvd")
    # systemd expands $ in a command's arguments, and nowhere else.
    policy_word, socket_word = (_word(path).replace("$", "$$") for path in (policy, socket))
    service = _shipped(
        "jsvd.service",
        ExecStart=f"{command} serve -c {policy_word}",
        ExecReload=f"{command} reload --socket {socket_word}",
        Environment=" ".join(_word(f"{name}={value}") for name, value in environment.items()),
    )
    return {
        SHIM_SETTINGS: _SHIM_SETTINGS.format(socket=socket),
        _UNITS / "jsvd.socket": _shipped("jsvd.socket", ListenStream=str(socket).replace("%", "%%")),
        _UNITS / "jsvd.service": service,
        Path("/etc/sysusers.d/jsvd.conf"): _shipped("jsvd.sysusers"),
    }


def options_for(policy: Path, socket: Path) -> list[str]:
    """What another `jsvd` command needs to find these two."""
    words = ["-c", str(policy)] * (policy != DEFAULT_POLICY)
    return words + ["--socket", str(socket)] * (str(socket) != DEFAULT_SOCKET)


def _shipped(name: str, **settings: str) -> str:
    """A wheel holds deploy/ inside the package, and a checkout beside it."""
    package = Path(jsvd.__file__).parent
    deploy = package / "deploy" if (package / "deploy").is_dir() else package.parent / "deploy"
    lines = (deploy / "systemd" / name).read_text().splitlines()
    keys = (line.partition("=")[0] for line in lines)
    return "".join(
        f"{key}={settings[key]}\n" if key in settings else f"{line}\n"
        for key, line in zip(keys, lines, strict=True)
    )


def _word(value: object) -> str:
    """One word of a unit's setting."""
    text = str(value).replace("%", "%%")
    return text if re.fullmatch(r"[\w/.,:=@%+-]+", text) else '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
