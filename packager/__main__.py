"""python -m packager DIRECTORY: build the wheel, the .deb and the .rpm there."""

import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packager.elf import elf_files, unmet_needs
from packager.formats import build_deb, build_rpm
from packager.tools import BuildError, run
from packager.tree import lay_out
from packager.wheels import build_wheel, download_libraries, name_and_version


def build(scratch: Path) -> list[Path]:
    run("musl-gcc", "--version")  # without it the shim would need this machine's glibc
    wheel, tree = build_wheel(scratch / "wheel"), scratch / "tree"
    lay_out(tree, wheel, download_libraries(wheel, scratch / "libraries"))
    for path in elf_files(tree):
        if needs := unmet_needs(path):
            raise BuildError(f"{path.relative_to(tree)} needs {', '.join(needs)}, which Rocky Linux 8 lacks.")
    version = name_and_version(wheel)[1]
    with ThreadPoolExecutor() as pool:
        return [wheel, *pool.map(lambda pack: pack(tree, version, scratch), (build_deb, build_rpm))]


def main(directory: Path) -> None:
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as scratch:
        packages = build(Path(scratch))
        directory.mkdir(parents=True, exist_ok=True)
        for pattern in ("jsvd-*.whl", "jsvd_*.deb", "jsvd-*.rpm"):
            for earlier in directory.glob(pattern):
                earlier.unlink()
        for package in packages:
            print(shutil.move(package, directory))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except BuildError as error:
        sys.exit(str(error))
