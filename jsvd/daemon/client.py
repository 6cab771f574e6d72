"""Sends one command to the running daemon."""

import contextlib
import os
import re
import socket
import struct
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jsvd.job.errors import JsvdError
from jsvd.policy.paths import DEFAULT_POLICY
from jsvd.protocol.frames import DEFAULT_SOCKET, VERSION, FrameError, FrameReader, frame

if TYPE_CHECKING:
    from jsvd.history.record import StoredDecision

_SOCKET_LINE = r"(?ms)^\s*(?:daemon\s*\.|\[\s*daemon\b.*?^)\s*(socket\s*=[^\n]*)"
_CREDENTIALS = struct.Struct("iII")  # pid, uid and gid


class DaemonError(JsvdError):
    """The daemon cannot be reached, or did not carry out a command."""


def find_socket(given: Path | None, policy: Path | None = None) -> Path:
    """The given path, else the socket that the policy names, else the default."""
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
    given: Path | None,
    command: str,
    arguments: dict[str, Any] | None = None,
    seconds: float = 60,
    senders: set[int] | None = None,
) -> Any:
    """The daemon's answer. Raises DaemonError. `given` is as for find_socket.

    `senders` gets the uid of whoever wrote the answer, from the kernel. The socket's peer would not do: that
    is root if systemd made the socket.
    """
    path, frames = find_socket(given), FrameReader()
    try:
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.settimeout(seconds)
            daemon.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, senders is not None)
            daemon.connect(str(path))
            daemon.sendall(frame([VERSION, "control", command, arguments or {}]))
            while (reply := frames.next()) is None:
                data, attached, _, _ = daemon.recvmsg(1 << 20, socket.CMSG_SPACE(_CREDENTIALS.size))
                if not data:
                    raise FrameError("it closed the connection")
                if senders is not None:
                    senders.add(_CREDENTIALS.unpack(attached[0][2])[1])
                frames.feed(data)
            if len(reply) < 3:
                raise FrameError("its answer is not a reply")
    except TimeoutError:
        problem = f"jsvd gave no answer on {path} in {seconds:g} s"
        raise DaemonError(f"{problem}. See its log: journalctl -u jsvd") from None
    except (OSError, FrameError) as error:
        problem = f"Cannot reach jsvd on {path}: {getattr(error, 'strerror', None) or error}"
        raise DaemonError(f"{problem}. Start it, or name its socket with --socket.") from None
    if reply[1] is not True:
        raise DaemonError(reply[2] if reply[1] is False else "jsvd failed on this command; its log says why.")
    return reply[2]


def records_of_jobs(given: Path | None, job_ids: list[int]) -> dict[int, list[list["StoredDecision"]]]:
    """The history's records that have these ids, oldest first. Raises DaemonError."""
    from jsvd.history.record import read_record, unpack

    records: dict[int, list[list[StoredDecision]]] = {}
    after: int | None = 0
    while after is not None:
        page = unpack(ask(given, "records", {"job_ids": job_ids, "after": after}))
        for record in map(read_record, page["records"]):
            records.setdefault(record[-1].job_id or 0, []).append(record)
        after = page["next"]
    return records
