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

    def names_in(self, directory: Path) -> list[str]:
        """Empty if there is no such directory. Raises OSError if it cannot be read."""
        if self.stored is not None:
            above = directory.absolute()
            return list({path.relative_to(above).parts[0] for path in self.stored if above in path.parents})
        try:
            return os.listdir(directory)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def is_directory(self, path: Path) -> bool:
        return os.path.isdir(path) if self.stored is None else bool(self.names_in(path))

    def exists(self, path: Path) -> bool:
        """True also of a link that leads nowhere. Raises OSError if there is no telling."""
        if self.stored is not None:
            return self.is_file(path) or self.is_directory(path)
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def identity(self, path: Path) -> str:
        """The same for all the paths that lead to one file."""
        return os.path.realpath(path) if self.stored is None else str(path.absolute())
