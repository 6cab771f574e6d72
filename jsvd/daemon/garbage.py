"""Runs full garbage collections at times that we choose, because jobs wait while one runs."""

import asyncio
import gc

_DELAY = 0.5  # seconds for the recorder and for cancelled tasks to drop their references to a policy


def collect_and_freeze() -> None:
    """Collect everything, and freeze what is left so that Python's own collections skip it."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def collect_soon() -> None:
    """Free a policy that is no longer used.

    Its tasks and workers keep it, its lookups and its snapshot in reference cycles. Python would leave those
    for dozens of reloads, or for ever if they are frozen.
    """
    asyncio.get_running_loop().call_later(_DELAY, collect_and_freeze)
