"""Frames: a 4-byte big-endian length, then that many bytes of msgpack.

Every request is an array that begins with the version and a kind; every reply begins with the version.
"""

from typing import Any

import msgpack

from jsvd.job.errors import JsvdError

DEFAULT_SOCKET = "/run/jsvd/jsvd.sock"
VERSION = 1
JOB_LIMIT = 8 << 20
FRAME_LIMIT = JOB_LIMIT + 1024
_SMALL = 70_000
_LARGE_JOB = b"\x01\xa3job\xc6"  # the version, the kind, and a bin with a 32-bit length


class FrameError(JsvdError, ValueError):
    """The peer sent an invalid frame, so its connection must be closed."""


_pack = msgpack.Packer(unicode_errors="surrogateescape").pack


def frame(message: object) -> bytes:
    body: bytes = _pack(message)
    return len(body).to_bytes(4, "big") + body


class FrameReader:
    """Collects the bytes of a connection (`feed`), and splits them into messages (`next`)."""

    __slots__ = ("_buffer", "_requests")

    def __init__(self, requests: bool = False) -> None:
        """`requests` come from anyone, so their size is limited, and only a job's text may be large."""
        self._buffer = bytearray()
        self._requests = requests

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next(self) -> list[Any] | None:
        """The next whole message, if it has arrived."""
        buffer = self._buffer
        if len(buffer) < 4:
            return None
        end = 4 + int.from_bytes(buffer[:4], "big")
        if end > _SMALL and self._requests:
            self._check_large(end)
        if len(buffer) < end:
            return None
        body = buffer[4:end]
        del buffer[:end]
        try:
            message = msgpack.unpackb(body, unicode_errors="surrogateescape")
        except (ValueError, TypeError) as error:
            raise FrameError(f"a frame is not valid msgpack ({type(error).__name__})") from None
        if type(message) is not list or len(message) < 2 or type(message[0]) is not int:
            raise FrameError("a frame is not an array that begins with a version")
        if message[0] != VERSION:
            raise FrameError(f"a frame has version {message[0]}, not {VERSION}: upgrade the older side")
        return message

    def _check_large(self, end: int) -> None:
        head = self._buffer[5:15]
        if end > FRAME_LIMIT:
            raise FrameError(f"a frame of {end - 4} bytes is over the limit of {JOB_LIMIT >> 20} MiB")
        if len(head) == 10 and (head[:6] != _LARGE_JOB or int.from_bytes(head[6:], "big") < end - 1024):
            raise FrameError(f"a frame of {end - 4} bytes is not a job")
