"""The one place where an error becomes a message and an exit status."""

from jsvd.cli.render.output import say
from jsvd.cluster.cell import ClusterError
from jsvd.daemon.errors import StartError
from jsvd.job.errors import JsvdError
from jsvd.job.text import counted
from jsvd.policy.errors import PolicyError

# These mean that the work could not be done, which is status 1. Other errors are bad input, which is 2.
_FAILURES = (StartError,)


class CommandError(JsvdError):
    """An error that a command finds itself, or words itself."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


def error_text(error: JsvdError) -> str:
    if isinstance(error, PolicyError):
        return f"{error}\n\n{counted(len(error.mistakes), 'mistake')}."
    return f"{error}." if isinstance(error, ClusterError) else str(error)


def report_error(error: JsvdError) -> int:
    """Print the error on stderr, and return the exit status for it."""
    for line in error_text(error).split("\n"):
        say(line, err=True)
    if isinstance(error, CommandError):
        return error.status
    return 1 if isinstance(error, _FAILURES) else 2
