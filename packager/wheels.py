"""Builds jsvd's wheel, and downloads those of its libraries for each Python that the packages run on."""

import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packager.tools import SOURCE, run

PYTHONS = ("3.14", "3.13", "3.12", "3.11")  # in the order in which /usr/bin/jsvd looks for them
GLIBC = (2, 28)  # that of Rocky Linux 8


def build_wheel(directory: Path) -> Path:
    """By way of the source distribution, which leaves out the files that git ignores."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, SOURCE)
    (wheel,) = directory.glob("*.whl")
    return wheel


def download_libraries(wheel: Path, directory: Path) -> list[Path]:
    """The wheels that `wheel` needs. Every Python gets the same version of each, so that they share files."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, GLIBC[1] + 1))]
    platforms = [f"--platform={tag}_{platform.machine()}" for tag in tags]
    download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "-d", directory, *platforms]
    *newer, oldest = PYTHONS
    run(*download, "--python-version", oldest, wheel)
    (directory / wheel.name).unlink()
    compiled = [one for one in directory.glob("*.whl") if not one.name.endswith("-any.whl")]
    pinned = ["==".join(name_and_version(one)) for one in compiled]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda python: run(*download, "--python-version", python, "--no-deps", *pinned), newer))
    return sorted(directory.glob("*.whl"))


def name_and_version(wheel: Path) -> tuple[str, str]:
    name, version, *_ = wheel.name.split("-")
    return name, version
