"""The daemon's side of systemd: an inherited socket, readiness, and the watchdog."""

import asyncio
import contextlib
import os
import socket
import time

_FIRST_FD = 3
_TURN_AWAY_SECONDS = 2.0


class Systemd:
    """Takes systemd's variables out of the environment, so that no child acts on them."""

    def __init__(self) -> None:
        take, me = os.environ.pop, str(os.getpid())
        self._address = take("NOTIFY_SOCKET", "")
        watchdog, watched = take("WATCHDOG_USEC", "0"), take("WATCHDOG_PID", me)
        self._watchdog = int(watchdog) / 1e6 if watched == me else 0
        count, listen_pid, _ = take("LISTEN_FDS", "0"), take("LISTEN_PID", ""), take("LISTEN_FDNAMES", "")
        self.socket = socket.socket(fileno=_FIRST_FD) if listen_pid == me and count != "0" else None
        if self.socket:
            self.socket.set_inheritable(False)

    def notify(self, state: str) -> None:
        if self._address:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                address = "\0" + self._address[1:] if self._address[0] == "@" else self._address
                sender.sendto(state.encode(), socket.MSG_DONTWAIT, address)

    def refuse_connections(self) -> None:
        """Close incoming connections for a short time, after a failed start.

        A job left waiting on the socket would block a thread of qmaster until its deadline. If its connection
        is closed, it gets `on_failure` at once. The delay also slows down systemd's restarts.
        """
        deadline = time.monotonic() + _TURN_AWAY_SECONDS
        with contextlib.suppress(OSError):
            while self.socket and (left := deadline - time.monotonic()) > 0:
                self.socket.settimeout(left)
                self.socket.accept()[0].close()

    async def feed_watchdog(self) -> None:
        """Ping the watchdog from the event loop, so that systemd notices when the loop is stuck."""
        while self._watchdog:
            self.notify("WATCHDOG=1")
            await asyncio.sleep(self._watchdog / 4)
