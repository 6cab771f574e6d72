"""Reads the files that a policy is made of, from the disk or from a stored revision, and keeps each."""

import errno
import os
from collections.abc import Mapping
from pathlib import Path

SIZE_LIMIT = 8 << 20


class Files:
    """Each file is read once, so what is kept is what was loaded, even if someone is saving it meanwhile."""

    def __init__(self, stored: Mapping[Path, bytes] | None = None) -> None:
        self.stored = stored
        self.kept: dict[Path, bytes] = {}

    def read(self, path: Path) -> bytes:
        """Raises OSError."""
        path = path.absolute()
        if path not in self.kept:
            self.kept[path] = self._fetch(path)
        return self.kept[path]

    def _fetch(self, path: Path) -> bytes:
        if self.stored is None:
            with path.open("rb") as file:
                content = file.read(SIZE_LIMIT + 1)
            if len(content) > SIZE_LIMIT:
                raise OSError(errno.EFBIG, f"it is over the limit of {SIZE_LIMIT >> 20} MiB")
            return content
        if path not in self.stored:
            raise FileNotFoundError(errno.ENOENT, "it is not in the stored revision")
        return self.stored[path]

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path) if self.stored is None else path.absolute() in self.stored
