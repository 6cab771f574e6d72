"""Whether the shim got a job's reply.

A shim that gives up closes its connection, and answers the engine by its own `on_failure`. It sends no
acknowledgement, but the kernel tells us all that we need:

    It closed before the reply was written      The write fails.
    It closed with the reply unread             The connection is reset, instead of simply ending.
    It read the reply                           Nothing is unread, or it sends its next job, or it ends.
"""

from collections.abc import Callable

from jsvd.process.channel import Channel


class Receipt:
    """One for each job. `delivered` is None until it is known, and then never changes."""

    __slots__ = ("_channel", "delivered", "on_lost")

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.delivered: bool | None = None
        self.on_lost: Callable[[], None] | None = None

    def settle(self, delivered: bool) -> None:
        if self.delivered is None:
            self.delivered = delivered
            if self.on_lost and not delivered:
                self.on_lost()
            self.on_lost = None

    def check(self) -> bool | None:
        """Ask the kernel, if need be. Call this only after the reply was sent."""
        if self.delivered is None and (taken := self._channel.all_taken()) is not None:
            self.settle(taken)
        return self.delivered
