"""The forked processes of a comparison."""

from typing import Self

from jsvd.job.errors import JsvdError
from jsvd.process.forks import Forks, ProcessLost


class ProcessPool(Forks):
    """Forks that raise a failure to start, or the loss of a process, as an error of the command."""

    def __enter__(self) -> Self:
        with self._start():  # once here, so that the caller gets its errors
            pass
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        if error and isinstance(error[1], ProcessLost):  # its exit status, 1, would mean "they differ"
            raise JsvdError(str(error[1])) from None
