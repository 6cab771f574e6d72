"""A mistake in an expression or a template."""

from jsvd.job.errors import JsvdError


class ExpressionError(JsvdError):
    """One mistake, raised where only the text at fault is known."""

    def __init__(self, message: str, start: int = 0, end: int | None = None) -> None:
        super().__init__(message)
        self.message, self.start, self.end = message, start, end
