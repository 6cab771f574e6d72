"""Runs and ends the child processes that read for the daemon, without holding up the event loop."""

import asyncio
import contextlib
import sys
import time

from jsvd.cluster.cell import ClusterError
from jsvd.process.channel import Channel
from jsvd.process.child import Child

_POLL_SECONDS = 0.02
_REAPING_SECONDS = 1.0  # a child that waits for a dead file server may outlast even SIGKILL


async def run_reader(module: str, *args: str, seconds: float, given: bytes = b"") -> bytearray:
    """What the module prints when `given` is its input. Raises ClusterError with its last line on stderr."""
    child = Child([sys.executable, "-P", "-m", module, *args])
    output, errors = bytearray(), bytearray()
    stdin = Channel(child.stdin, None)
    stdout, stderr = Channel(child.stdout, output.extend), Channel(child.stderr, errors.extend)
    deadline = time.monotonic() + seconds
    try:
        if given:
            stdin.send(given)
        while (status := child.status()) is None or not (stdout.closed and stderr.closed):
            if not stdin.unsent:
                stdin.close()
            if time.monotonic() > deadline:
                fix = "check qmaster, or raise timeout under [cluster]"
                raise ClusterError(f"reading took over {seconds:g} s: {fix}")
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        for channel in (stdin, stdout, stderr):
            channel.close()
        await end_child(child)
    if status:
        raise ClusterError(last_line(errors) or f"the reading process ended with status {status}")
    return output


async def end_child(child: Child) -> None:
    child.close()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_REAPING_SECONDS):
            while not child.reaped():
                await asyncio.sleep(_POLL_SECONDS)


def last_line(errors: bytearray) -> str:
    return errors.decode(errors="replace").strip().rpartition("\n")[2]
