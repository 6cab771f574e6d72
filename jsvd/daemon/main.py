"""Starting the daemon, its signals, and stopping it."""

import asyncio
import contextlib
import faulthandler
import logging
import os
import resource
import signal
import socket
import sys
import time
from pathlib import Path

import uvloop

from jsvd.daemon.control import Control
from jsvd.daemon.errors import CommandRefused, StartError
from jsvd.daemon.first_policy import FirstPolicy
from jsvd.daemon.garbage import collect_and_freeze
from jsvd.daemon.listener import listening
from jsvd.daemon.log_handler import logging_to_stderr
from jsvd.daemon.metrics_server import serve_metrics
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.scanner import Scanner
from jsvd.daemon.server import Server
from jsvd.daemon.service import Service
from jsvd.daemon.systemd import Systemd
from jsvd.policy.schema import JOB_DEADLINE

_OPEN_FILES = 4096
_METRICS_RETRY = 2.0

_log = logging.getLogger(__name__)


def serve(first: FirstPolicy, socket_path: Path, metrics: str, systemd: Systemd) -> None:
    """Run until SIGTERM or SIGINT. Raises StartError or PolicyError."""
    inherited = systemd.socket
    if inherited and (inherited.family, inherited.type) != (socket.AF_UNIX, socket.SOCK_STREAM):
        raise StartError("Only a Unix socket identifies the user: set ListenStream to a path in jsvd.socket.")
    faulthandler.enable()  # systemd's watchdog sends SIGABRT: the log then shows where it was stuck
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    sys.setswitchinterval(0.0005)  # the longest that a background thread keeps a job waiting
    state_dir, fix = first.state_dir, "give another directory with --state-dir"
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StartError(f"Cannot make {state_dir}: {error.strerror}. Create it, or {fix}.") from None
    if not os.access(state_dir, os.R_OK | os.W_OK | os.X_OK):
        raise StartError(f"Cannot write in {state_dir}. Make this user its owner, or {fix}.")
    # An inherited socket is systemd's: it is never removed, so jobs queue on it during a restart.
    opened = contextlib.nullcontext(inherited) if inherited else listening(socket_path)
    with opened as listener, logging_to_stderr():
        uvloop.run(_run(first, listener, metrics, systemd))


async def _run(first: FirstPolicy, listener: socket.socket, metrics: str, systemd: Systemd) -> None:
    loop = asyncio.get_running_loop()
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signals.put_nowait, number)
    # `jsvd serve` blocked SIGHUP while it loaded the policy, since the default action would end the process.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    async with contextlib.AsyncExitStack() as stack:
        service = Service(RunningPolicy(first.policy), first.state_dir)
        stack.push_async_callback(service.recorder.close)
        stack.push_async_callback(service.usage.close)
        control = Control(service)
        tasks: set[asyncio.Task[None]] = set()
        reloads: set[asyncio.Task[None]] = set()
        if metrics != "off" and (error := await _open_metrics(stack, service, metrics)):
            if not systemd.socket:
                raise StartError(f"{error}. Choose another address with --metrics HOST:PORT, or off.")
            # Any user can take the port during a restart, and that must not stop the waiting jobs.
            _log.error("%s; it is tried again every %g s", error, _METRICS_RETRY)
            control.metrics_error = error
            tasks.add(asyncio.create_task(_retry_metrics(stack, service, control, metrics)))
        await first.start(service)
        await control.started(first)
        stack.push_async_callback(control.revisions.close)
        stack.push_async_callback(lambda: asyncio.gather(service.running.retire(), *control.retiring))
        stack.push_async_callback(Server(listener, service, control).close, JOB_DEADLINE + 0.5)
        collect_and_freeze()
        tasks.add(asyncio.create_task(systemd.feed_watchdog()))
        tasks.add(scanning := asyncio.create_task(Scanner(service, listener.getsockname()).run()))
        _log.info("serving %s (revision %s) on %s", first.path, first.policy.revision, listener.getsockname())
        for warning in service.running.warnings:
            _log.warning("%s", warning)
        if drain := service.draining(time.time()):
            _log.warning("draining: %s", drain.reason)
        systemd.notify("READY=1")
        while await signals.get() == signal.SIGHUP:
            reloads.add(task := asyncio.create_task(_reload(control)))
            task.add_done_callback(reloads.discard)
        systemd.notify("STOPPING=1")
        _log.info("stopping")
        control.stop()
        for task in tasks:
            task.cancel()
        await asyncio.gather(asyncio.wait([scanning]), *reloads)


async def _reload(control: Control) -> None:
    with contextlib.suppress(CommandRefused):
        await control.reload()


async def _open_metrics(stack: contextlib.AsyncExitStack, service: Service, address: str) -> str | None:
    """Start the metrics server. Return an error message if that fails."""
    try:
        stack.callback((await serve_metrics(service, address)).close)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else error
        return f"Cannot serve metrics on {address}: {cause}"
    return None


async def _retry_metrics(
    stack: contextlib.AsyncExitStack, service: Service, control: Control, address: str
) -> None:
    while control.metrics_error:
        await asyncio.sleep(_METRICS_RETRY)
        control.metrics_error = await _open_metrics(stack, service, address)
    _log.info("serving metrics on %s", address)
