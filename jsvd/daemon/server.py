"""Accepts connections and serves one request at a time on each. A fault in one affects no other."""

from __future__ import annotations

import asyncio
import logging
import socket
import struct
import time
from collections.abc import Coroutine
from typing import Any

from jsvd.daemon.control import Control
from jsvd.daemon.receipt import Receipt
from jsvd.daemon.service import Reply, Service
from jsvd.daemon.untrusted import UntrustedPeers
from jsvd.job.dialect import UNKNOWN_ENGINE
from jsvd.process.channel import Channel
from jsvd.protocol.encode import result_line
from jsvd.protocol.frames import VERSION, FrameError, FrameReader, frame

_ACCEPTS_PER_TURN = 16
_UNTRUSTED_GRACE = 0.25
_CREDENTIALS = struct.Struct("iII")
# An answer, not a closed connection, since `on_failure = accept` would let the job through unchecked.
_INTERNAL_ERROR = frame(
    [VERSION, b"", result_line("defer", ["jsvd failed on this job; its log says why."], UNKNOWN_ENGINE)]
)

_log = logging.getLogger(__name__)


class Server:
    """Accepts connections on the listening socket, and asks the kernel for each peer's uid."""

    def __init__(self, listener: socket.socket, service: Service, control: Control) -> None:
        self.service, self.control = service, control
        self.untrusted_peers = UntrustedPeers()
        self.connections: set[_Connection] = set()
        self.tasks: set[asyncio.Task[None]] = set()
        self.closing = False
        self.loop = asyncio.get_running_loop()
        self._listener = listener
        listener.setblocking(False)
        self._listen()

    async def close(self, seconds: float) -> None:
        """Finish the jobs in flight. A shim whose job was not yet read sends it again, to the next daemon."""
        self.closing = True
        self.loop.remove_reader(self._listener.fileno())
        started = self.loop.time()
        while self.connections:
            for connection in list(self.connections):
                if not connection.busy or self.loop.time() - started > connection.grace(seconds):
                    connection.close()
            await asyncio.sleep(0.005)
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    def _listen(self) -> None:
        if not self.closing:
            self.loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                peer, _ = self._listener.accept()
            except BlockingIOError:
                return
            except OSError as error:
                _log.error("cannot accept a connection: %s", error)
                self.loop.remove_reader(self._listener.fileno())
                self.loop.call_later(0.1, self._listen)
                return
            _, uid, _ = _CREDENTIALS.unpack(
                peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            )
            _Connection(self, peer.detach(), uid)


class _Connection:
    """One peer. `_limits` is None if it is trusted, and otherwise the limits that it is counted in."""

    def __init__(self, server: Server, fd: int, uid: int) -> None:
        self.uid = uid
        self._server = server
        self._frames = FrameReader(requests=True)
        # Working: a task is preparing the reply. Paused: a timer will let the next request start.
        self._working = self._paused = False
        self._request_size = 0
        self._receipt: Receipt | None = None  # of the latest job
        self._channel = Channel(fd, self._received)
        self._channel.on_drained = self._advance
        self._limits = None if uid in server.service.running.trusted else server.untrusted_peers
        server.connections.add(self)
        if self._limits:
            self._limits.admit(self)

    @property
    def busy(self) -> bool:
        return self._working or bool(self._channel.unsent)

    def grace(self, seconds: float) -> float:
        """How long a stop waits for this connection.

        qmaster's next jobs are waiting for the next daemon, so an untrusted peer gets only a short time.
        """
        return min(seconds, _UNTRUSTED_GRACE) if self._limits else seconds

    def close(self) -> None:
        if self._receipt and not self._working:
            self._receipt.check()
        self._channel.close()
        if self._receipt:  # a reply that was written whole can still be read after we close
            self._receipt.settle(not (self._working or self._channel.lost))
        if self in self._server.connections:
            self._server.connections.remove(self)
            self._frames = FrameReader()
            if self._limits:
                self._limits.leave(self)

    def drop(self, reason: str) -> None:
        self._server.service.recorder.counts.dropped_connections[reason] += 1
        self.close()

    def _received(self, data: bytes) -> None:
        if data:
            self._frames.feed(data)
            self._advance()
        else:
            self.close()

    def _advance(self) -> None:
        """Serve the next request, if the last reply is sent and the peer is within its share of time."""
        channel, limits = self._channel, self._limits
        if channel.closed:
            return
        if limits and self.uid in self._server.service.running.trusted:  # a reload has added its user
            limits.leave(self)
            limits = self._limits = None
        if not (self._working or self._paused or channel.unsent or self._server.closing):
            if limits is None:
                self._serve()
            elif (delay := limits.delay(self.uid)) > 0:
                self._pause(delay)
            else:
                started = time.perf_counter()
                self._serve()
                # The constant is for the recorder's work on this job, which is done later.
                limits.charge(self.uid, time.perf_counter() - started + 50e-6)
        if limits and not channel.closed:
            limits.hold(self, len(self._frames) + self._request_size + len(channel.unsent))
        # While an untrusted peer waits we do not read, and so do not see it close. Its connection keeps
        # counting, so it cannot avoid its limits by closing and connecting again.
        waiting = self._working or self._paused or bool(channel.unsent)
        channel.read(not waiting or (limits is None and not len(self._frames)))

    def _pause(self, seconds: float) -> None:
        def wake() -> None:
            self._paused = False
            self._advance()

        self._paused = True
        self._server.loop.call_later(seconds, wake)

    def _serve(self) -> None:
        try:
            message = self._frames.next()
            reply = None if message is None else self._dispatch(message)
        except FrameError as error:
            _log.warning("closed a connection of uid %d: %s", self.uid, error)
            self.drop("malformed")
            return
        except Exception:
            _log.exception("a job could not be verified")
            reply = _INTERNAL_ERROR
        if isinstance(reply, bytes):
            self._send(reply)
            if len(self._frames):
                self._pause(0)  # let other connections go first
        elif reply is not None:
            self._working = True
            task = self._server.loop.create_task(self._await(reply))
            self._server.tasks.add(task)
            task.add_done_callback(self._server.tasks.discard)

    def _send(self, reply: bytes) -> None:
        self._request_size = 0
        self._channel.send(reply)
        if self._channel.lost and self._receipt:  # at once, so that no other job sees this one counted
            self._receipt.settle(False)

    def _dispatch(self, message: list[Any]) -> Reply:
        if self._receipt:
            self._receipt.settle(True)
        match message:
            case [_, "job", bytes() as job, int() as timeout_ms, *_] if timeout_ms > 0:
                self._request_size = len(job)
                self._receipt = Receipt(self._channel)
                return self._server.service.verify(job, self.uid, timeout_ms, self._receipt)
            case [_, "control", str() as command, dict() as arguments, *_]:
                return self._server.control.handle(command, arguments, self.uid)
        raise FrameError("a frame is neither a job nor a command")

    async def _await(self, work: Coroutine[Any, Any, bytes]) -> None:
        try:
            reply = await work
        except Exception:
            _log.exception("a request could not be answered")
            reply = _INTERNAL_ERROR
        self._working = False
        self._send(reply)
        self._advance()
