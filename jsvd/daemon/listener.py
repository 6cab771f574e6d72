"""The Unix socket, when systemd does not provide it."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from jsvd.daemon.errors import StartError


@contextlib.contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    """Listen on `path`, and remove it afterwards. A stale socket is replaced, and a live one is an error."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _make_directory(path.parent)
            _remove_stale_socket(path)
            listener.bind(str(path))
            listener.listen(4096)
            path.chmod(0o666)  # a client JSV runs as the submitter
        except OSError as error:
            fix = "Give another path with --socket."
            raise StartError(f"Cannot listen on {path}: {error.strerror or error}. {fix}") from None
        our_inode = path.stat().st_ino
        try:
            yield listener
        finally:
            with contextlib.suppress(OSError):
                if path.stat().st_ino == our_inode:
                    path.unlink()


def _make_directory(directory: Path) -> None:
    """Create it and its parents so that every user can reach the socket, whatever the umask."""
    if not directory.is_dir():
        _make_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        directory.chmod(0o755)


def _remove_stale_socket(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not path.is_socket():
        raise StartError(f"{path} exists and is not a socket. Move it, or give another path with --socket.")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except BlockingIOError:  # its queue is full, so something is listening
            pass
    raise StartError(f"Another jsvd is already running on {path}. Stop it first, or use `jsvd reload`.")
