"""The one place where an error becomes a message and an exit status."""

from jsvd.cli.render.output import say
from jsvd.job.errors import JsvdError
from jsvd.job.text import counted
from jsvd.policy.errors import PolicyError


class CommandError(JsvdError):
    """An error that a command finds itself, or words itself."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


def error_text(error: JsvdError) -> str:
    from jsvd.cluster.cell import ClusterError

    if isinstance(error, PolicyError):
        return f"{error}\n\n{counted(len(error.mistakes), 'mistake')}."
    return f"{error}." if isinstance(error, ClusterError) else str(error)


def report_error(error: JsvdError) -> int:
    """Print the error on stderr, and return the exit status for it."""
    # Imported only after an error, so that `jsvd check` starts quickly.
    from jsvd.daemon.client import DaemonError
    from jsvd.daemon.errors import StartError
    from jsvd.install.files import InstallError
    from jsvd.process.forks import ProcessLost

    for line in error_text(error).split("\n"):
        say(line, err=True)
    if isinstance(error, CommandError):
        return error.status
    # 1 means that the work could not be done, and 2 that the input was bad.
    return 1 if isinstance(error, DaemonError | InstallError | ProcessLost | StartError) else 2
