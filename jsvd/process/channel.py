"""A file descriptor on the event loop. Unlike a transport, it writes at once, not at the loop's next turn."""

import asyncio
import fcntl
import os
import select
import termios
from collections.abc import Callable


class Channel:
    """Reads and writes `fd` without blocking, and closes it.

    `on_data` is called with the bytes of each read, and once with empty bytes at the end of the input. Pass
    None to write only. What cannot be written at once waits in `unsent`, and `on_drained` is called when that
    is empty again.
    """

    def __init__(self, fd: int, on_data: Callable[[bytes], None] | None) -> None:
        os.set_blocking(fd, False)
        self.on_drained: Callable[[], None] | None = None
        self.unsent = bytearray()
        self.closed = False
        self.lost = False  # whether something that was sent is known never to be read
        self._fd, self._on_data, self._reading = fd, on_data, False
        self._loop = asyncio.get_running_loop()
        self.read(True)

    def read(self, wanted: bool) -> None:
        """Pause or resume reading."""
        if wanted != self._reading and self._on_data and not self.closed:
            self._reading = wanted
            if wanted:
                self._loop.add_reader(self._fd, self._readable)
            else:
                self._loop.remove_reader(self._fd)

    def catch_up(self) -> None:
        """Read what has come, without waiting for the loop to see it."""
        if self._reading:
            self._readable()

    def send(self, data: bytes) -> None:
        if self.unsent:
            self.unsent += data
        elif (count := self._write(data)) < len(data):
            self.unsent += memoryview(data)[count:]
            self._loop.add_writer(self._fd, self._writable)

    def all_taken(self) -> bool | None:
        """Whether a Unix socket's peer has read all that was sent. None if it has not, but still may."""
        if not (self.lost or self.closed):
            if self.unsent or any(fcntl.ioctl(self._fd, termios.TIOCOUTQ, bytes(4))):
                return None
            # A peer that closes empties the queue too, but the kernel marks the error first.
            errors = select.poll()
            errors.register(self._fd, select.POLLERR)
            self.lost = any(events & select.POLLERR for _, events in errors.poll(0))
        return not self.lost

    def close(self) -> None:
        if not self.closed:
            self.read(False)
            if self.unsent:
                self._loop.remove_writer(self._fd)
                self.unsent.clear()
                self.lost = True
            self.closed = True
            os.close(self._fd)

    def _readable(self) -> None:
        try:
            data = os.read(self._fd, 65536)
        except BlockingIOError:
            return
        except OSError:  # a reset: the peer closed with something unread
            data, self.lost = b"", True
        if not data:
            self.close()
        assert self._on_data
        self._on_data(data)

    def _write(self, data: bytes | bytearray) -> int:
        try:
            if not self.closed:
                return os.write(self._fd, data)
        except BlockingIOError:
            return 0
        except OSError:  # the other end is gone, which its reader will find out
            pass
        self.lost = True
        return len(data)

    def _writable(self) -> None:
        del self.unsent[: self._write(self.unsent)]
        if not self.unsent:
            self._loop.remove_writer(self._fd)
            if self.on_drained:
                self.on_drained()
