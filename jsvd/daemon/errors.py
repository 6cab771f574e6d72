"""What the daemon tells the person who started it, or gave it a command."""

from jsvd.job.errors import JsvdError


class StartError(JsvdError):
    """The daemon cannot start. The text names the cause and the fix."""


class CommandRefused(JsvdError):
    """A command that was not carried out. The text is for the person who gave it."""
