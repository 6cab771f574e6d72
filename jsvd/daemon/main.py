"""Starting the daemon, its signals, and stopping it."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
import socket
import sys
from pathlib import Path

import uvloop

from jsvd.daemon.control import Control
from jsvd.daemon.generation import Generation
from jsvd.daemon.journal import logging_to_stderr
from jsvd.daemon.listener import StartError, listening
from jsvd.daemon.metrics import serve_metrics
from jsvd.daemon.server import Server
from jsvd.daemon.service import Service
from jsvd.daemon.systemd import Systemd
from jsvd.policy.policy import Policy
from jsvd.policy.schema import JOB_DEADLINE

_OPEN_FILES = 4096

_log = logging.getLogger(__name__)


def serve(policy: Policy, socket_path: Path, state_dir: Path, metrics: str) -> None:
    """Run until SIGTERM or SIGINT. Raises StartError or PolicyError."""
    systemd = Systemd()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    sys.setswitchinterval(0.0005)  # the longest that a background thread keeps a job waiting
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StartError(
            f"Cannot make {state_dir}: {error.strerror}. Choose a folder with --state-dir."
        ) from None
    # An inherited socket is systemd's: it is never removed, so jobs queue on it during a restart.
    with systemd.socket or listening(socket_path) as listener, logging_to_stderr():
        uvloop.run(_run(policy, listener, state_dir, metrics, systemd))


async def _run(
    policy: Policy, listener: socket.socket, state_dir: Path, metrics: str, systemd: Systemd
) -> None:
    loop = asyncio.get_running_loop()
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signals.put_nowait, number)
    async with contextlib.AsyncExitStack() as stack:
        service = Service(Generation(policy), state_dir)
        if metrics != "off":
            try:
                stack.callback((await serve_metrics(service, metrics)).close)
            except OSError as error:
                advice = "Choose another address with --metrics HOST:PORT, or off."
                raise StartError(f"Cannot serve metrics on {metrics}: {error.strerror}. {advice}") from None
        await service.generation.start()
        control = Control(service)
        stack.push_async_callback(lambda: asyncio.gather(service.generation.retire(), *control.retiring))
        stack.push_async_callback(Server(listener, service, control).close, JOB_DEADLINE + 0.5)
        gc.collect()
        gc.freeze()  # so that a full collection, which jobs wait for, passes over all that was imported
        tasks = {asyncio.create_task(systemd.feed_watchdog())}
        _log.info("serving %s (revision %s) on %s", policy.path, policy.revision, listener.getsockname())
        if drain := service.drain:
            _log.warning("draining: %s", drain.reason)
        systemd.notify("READY=1")
        while await signals.get() == signal.SIGHUP:
            tasks.add(task := asyncio.create_task(_reload(control)))
            task.add_done_callback(tasks.discard)
        systemd.notify("STOPPING=1")
        _log.info("stopping")
        for task in tasks:
            task.cancel()


async def _reload(control: Control) -> None:
    await control.reload()
