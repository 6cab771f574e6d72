"""What a submitter is told to do about a fault that would come back on every try."""

from collections.abc import Iterable

TELL_ADMINISTRATOR = "Please tell your administrator."


def is_lasting(reasons: Iterable[str]) -> bool:
    """Whether a job that is deferred for these reasons would only be deferred again."""
    return any(reason.endswith(TELL_ADMINISTRATOR) for reason in reasons)
