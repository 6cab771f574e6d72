"""Fits a worker's texts into a frame. The daemon hides any secret that this cuts short."""

TEXT_LENGTH = 10_000


def sendable(text: str) -> str:
    """Make a text fit in a frame: encodable, and not too long. This runs in the worker."""
    try:
        text.encode(errors="surrogateescape")
    except UnicodeError:
        text = text.encode(errors="backslashreplace").decode()
    return text[:TEXT_LENGTH]
