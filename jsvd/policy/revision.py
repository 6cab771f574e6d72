"""A policy's revision: a digest of its text and of the site's code that it names."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from jsvd.policy.policy import SiteCode


def revision_of(text: str, codes: Iterable[SiteCode], directory: Path) -> str:
    digest = hashlib.sha256(text.encode())
    for path in dict.fromkeys(path for code in codes for path in _files(code, directory)):
        with contextlib.suppress(OSError), path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()[:12]


def _files(code: SiteCode, directory: Path) -> Iterator[Path]:
    """The program, and the scripts among its arguments, as in `sh old.sh` or `sh -c 'exec ./old.sh'`.

    The first file after compiled programs is taken to be what they interpret. A later one may be the script's
    log or data, so it counts only if it is a program itself.
    """
    yield code.path
    wants_script = _start(code.path) == b"\x7fELF"
    words = (word.strip("'\";") for argument in code.arguments for word in (argument, *argument.split()))
    for path in (directory / word for word in words):
        start = _start(path)
        if start and (wants_script or start.startswith(b"#!") or os.access(path, os.X_OK)):
            wants_script = wants_script and start == b"\x7fELF"
            yield path


def _start(path: Path) -> bytes:
    """The first bytes of a regular file; none for anything else."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4)
    return b""
