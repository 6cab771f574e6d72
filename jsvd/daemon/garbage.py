"""When the garbage collector goes through everything."""

import asyncio
import gc

_SETTLING = 0.5  # seconds in which the books and cancelled tasks let go of a policy


def sweep() -> None:
    """What is left is frozen, so that the collector's own full runs, which jobs wait for, pass over it."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def sweep_soon() -> None:
    """For a policy that is done with. Its tasks and workers hold it, its lookups and its snapshot in cycles,
    which the collector would leave for dozens of reloads, or for good if they are frozen."""
    asyncio.get_running_loop().call_later(_SETTLING, sweep)
