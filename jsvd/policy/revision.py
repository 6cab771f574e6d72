"""A policy's revision: a digest of its text and of every other file that it is made of."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from jsvd.policy.files import Files
from jsvd.policy.policy import SiteCode

_COMPILED = b"\x7fELF"


def revision_of(text: str, codes: Iterable[SiteCode], directory: Path, files: Files) -> str:
    """A JSV runs from the disk, so that is where it is read, even for a stored revision."""
    digest = hashlib.sha256(text.encode())
    loaded = dict(files.kept)
    named = dict.fromkeys(path for code in codes for path in _files(code, code.directory or directory))
    for path in named:
        if path not in loaded and _first_bytes(path) != _COMPILED:
            with contextlib.suppress(OSError):
                files.kept[path] = Files().read(path)
        if path in files.kept:
            digest.update(files.kept[path])
            continue
        with contextlib.suppress(OSError), path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    for path in list(loaded)[1:]:
        if path not in named:
            digest.update(os.fsencode(f"\0{os.path.relpath(path, directory)}\0") + loaded[path])
    return digest.hexdigest()[:12]


def _files(code: SiteCode, directory: Path) -> Iterator[Path]:
    """The program, and the scripts among its arguments, as in `sh old.sh` or `sh -c 'exec ./old.sh'`.

    The first file after compiled programs is taken to be what they interpret. A later one may be the script's
    log or data, so it counts only if it is a program itself.
    """
    yield code.path
    wants_script = _first_bytes(code.path) == _COMPILED
    words = (word.strip("'\";") for argument in code.arguments for word in (argument, *argument.split()))
    for path in (directory / word for word in words):
        start = _first_bytes(path)
        if start and (wants_script or start.startswith(b"#!") or os.access(path, os.X_OK)):
            wants_script = wants_script and start == _COMPILED
            yield path


def _first_bytes(path: Path) -> bytes:
    """Empty for anything but a regular file."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4)
    return b""
