"""A mistake in an expression or a template, and what can go wrong when one runs."""

from jsvd.job.errors import JsvdError


class ExpressionError(JsvdError):
    """One mistake, raised where only the text at fault is known. A warning does not stop the load."""

    def __init__(self, message: str, start: int = 0, end: int | None = None, warning: bool = False) -> None:
        super().__init__(message)
        self.message, self.start, self.end, self.warning = message, start, end, warning


class Mismatch(JsvdError, TypeError):
    """A value is not of a kind that its operator or function takes. The text may quote the site's data."""
