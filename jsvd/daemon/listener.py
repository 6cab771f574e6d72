"""The Unix socket, when systemd does not provide it."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from jsvd.daemon.errors import StartError


@contextlib.contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    """A live socket is left alone, and a stale one is replaced."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _make_folder(path.parent)
            _clear(path)
            listener.bind(str(path))
            listener.listen(4096)
            path.chmod(0o666)  # a client JSV runs as the submitter
        except OSError as error:
            cause = error.strerror or error
            raise StartError(
                f"Cannot listen on {path}: {cause}. Choose another place with --socket."
            ) from None
        ours = path.stat().st_ino
        try:
            yield listener
        finally:
            with contextlib.suppress(OSError):
                if path.stat().st_ino == ours:
                    path.unlink()


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def _clear(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not path.is_socket():
        raise StartError(
            f"{path} exists and is not a socket. Move it, or choose another place with --socket."
        )
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except BlockingIOError:
            pass
    raise StartError(f"Another jsvd is already running on {path}. Stop it first, or use `jsvd reload`.")
