"""Checks that no program or library in the packages needs more than Rocky Linux 8 has."""

import re
from collections.abc import Iterator
from pathlib import Path

from packager.tools import run
from packager.wheels import GLIBC

# The newest version of each family of symbols there: glibc's, and those of GCC 8's libraries.
_NEWEST = {"GLIBC": GLIBC, "GLIBCXX": (3, 4, 25), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
# What the packages depend on.
_LIBRARIES = re.compile(r"(lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)|ld-linux[\w-]*)\.so\.\d+")


def elf_files(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    yield path


def unmet_needs(path: Path) -> list[str]:
    """The libraries and symbol versions that this file needs and that may be missing."""
    listing = run("env", "LC_ALL=C", "readelf", "--wide", "--dynamic", "--version-info", path)
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", listing)
    versions = re.findall(r"Name: (\S+) +Flags", listing.partition("Version needs section")[2])
    return [name for name in libraries if not _LIBRARIES.fullmatch(name)] + [
        name for name in versions if not _is_old_enough(name)
    ]


def _is_old_enough(symbol_version: str) -> bool:
    """One with no number, such as GLIBC_ABI_DT_RELR, is not."""
    found = re.fullmatch(r"([A-Z]+)_([\d.]+)", symbol_version)
    return found is not None and tuple(map(int, found[2].split("."))) <= _NEWEST.get(found[1], ())
