"""Reads a job script or an option file, for the commands that check a qsub line with no daemon."""

from pathlib import Path

from jsvd.protocol.frames import JOB_LIMIT


def read_script(path: Path) -> str:
    """Raises OSError. Line ends stay as they are, since qsub ends a line only at a newline."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        return file.read(JOB_LIMIT)
