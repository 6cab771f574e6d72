"""Sends one command to the running daemon."""

import contextlib
import os
import re
import socket
import tomllib
from pathlib import Path
from typing import Any

from jsvd.cli.errors import CommandError
from jsvd.policy.paths import DEFAULT_POLICY
from jsvd.protocol.frames import DEFAULT_SOCKET, VERSION, FrameError, FrameReader, frame

_SOCKET_LINE = r"(?ms)^\s*\[\s*daemon\s*\].*?^\s*(socket\s*=[^\n]*)"


def find_socket(given: Path | None, policy: Path | None = None) -> Path:
    if given is not None:
        return given
    policy = Path(policy or os.environ.get("JSVD_POLICY") or DEFAULT_POLICY).absolute()
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        text = policy.read_text("utf-8-sig", "replace")
        try:
            settings = tomllib.loads(text)["daemon"]
        except tomllib.TOMLDecodeError:  # the daemon must still be found, to say what is wrong
            settings = tomllib.loads(re.findall(_SOCKET_LINE, text)[0])
        return policy.parent / str(settings["socket"])
    return Path(DEFAULT_SOCKET)


def ask(
    given: Path | None, command: str, arguments: dict[str, Any] | None = None, seconds: float = 60
) -> Any:
    """The daemon's answer. Raises CommandError, with status 1, if it is not there or refuses."""
    path, frames = find_socket(given), FrameReader()
    try:
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.settimeout(seconds)
            daemon.connect(str(path))
            daemon.sendall(frame([VERSION, "control", command, arguments or {}]))
            while (reply := frames.next()) is None:
                if not (data := daemon.recv(1 << 20)):
                    raise FrameError("it closed the connection")
                frames.feed(data)
            if len(reply) < 3:
                raise FrameError("its answer is not a reply")
    except TimeoutError:
        raise CommandError(
            f"jsvd gave no answer on {path} in {seconds:g} s. See its log: journalctl -u jsvd", 1
        ) from None
    except (OSError, FrameError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CommandError(
            f"Cannot reach jsvd on {path}: {cause}. Start it, or name its socket with --socket.", 1
        ) from None
    if reply[1] is not True:
        raise CommandError(
            reply[2] if reply[1] is False else "jsvd failed on this command; its log says why.", 1
        )
    return reply[2]
