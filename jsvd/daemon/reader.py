"""Runs a child process that reads from qmaster, and collects its output without holding up the event loop."""

import asyncio
import sys
import time

from jsvd.cluster.cell import ClusterError
from jsvd.process.channel import Channel
from jsvd.process.child import Child

_POLL_SECONDS = 0.02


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
        child.close()
        while not child.reaped():
            await asyncio.sleep(_POLL_SECONDS)
    if status:
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise ClusterError(last_line or f"the reading process ended with status {status}")
    return output
