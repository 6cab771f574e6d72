"""Lays out the files that both packages install.

The packages use the host's Python, whichever of PYTHONS it has. All of those share one directory of modules:
a compiled module's file name says which Python it is for, so the builds for all of them lie side by side.
Each Python gets a virtual environment that holds only a pointer to that directory. This is what lets the
daemon start its workers with `sys.executable`, and keeps the bundled libraries away from other programs.
"""

import gzip
import shutil
import sys
import zipfile
from pathlib import Path

from click.shell_completion import BashComplete, ZshComplete

from jsvd.cli import main
from jsvd.install.package import PACKAGE_HOME, PACKAGE_PROGRAMS, PACKAGE_UNITS
from packager.manuals import man_pages
from packager.tools import FILES, SOURCE, BuildError, run, write
from packager.wheels import PYTHONS, name_and_version

_MODULES = PACKAGE_HOME / "modules"
_DOCUMENTS = ("README.md", "CHANGELOG.md", "SECURITY.md", "CONTRIBUTING.md", "docs/*.md", "docs/*.svg")


def lay_out(root: Path, wheel: Path, libraries: list[Path]) -> None:
    def at(path: Path | str) -> Path:
        return root / Path(path).relative_to("/")

    version = name_and_version(wheel)[1]
    for one in (wheel, *libraries):
        _unpack(one, at(_MODULES))
    scripts = at(_MODULES) / f"jsvd-{version}.data/scripts"
    write(at(PACKAGE_PROGRAMS / "qwhy"), (scripts / "qwhy").read_bytes())
    # hooks.sh copies this to the file that qmaster runs, and says why.
    write(at(PACKAGE_HOME / "jsvshim.dist"), (scripts / "jsvshim").read_bytes())
    at(PACKAGE_PROGRAMS / "jsvshim").symlink_to("../lib/jsvd/jsvshim")
    shutil.rmtree(scripts.parent)
    for python in PYTHONS:
        _environment(root, python)
    write(
        at(PACKAGE_HOME / "find-python"),
        (FILES / "find-python.sh").read_text().replace("@PYTHONS@", " ".join(PYTHONS)),
    )
    write(at(PACKAGE_PROGRAMS / "jsvd"), (FILES / "jsvd.sh").read_text())

    for unit in ("jsvd.service", "jsvd.socket"):
        write(at(PACKAGE_UNITS / unit), (SOURCE / "deploy/systemd" / unit).read_text())
    write(at("/usr/lib/sysusers.d/jsvd.conf"), (SOURCE / "deploy/systemd/jsvd.sysusers").read_text())

    share = at("/usr/share/jsvd")
    write(share / "policy.schema.json", run(sys.executable, "-m", "jsvd", "schema"))
    write(share / "throwaway-cell", (SOURCE / "tests/rig/cell.sh").read_text())
    _copy(SOURCE / "deploy/prometheus", ["*"], share / "prometheus")
    _copy(SOURCE / "examples", ["**/*"], share / "examples")
    _copy(SOURCE, list(_DOCUMENTS), at("/usr/share/doc/jsvd"))
    write(at("/usr/share/doc/jsvd/bundled.txt"), _bundled(root, libraries))
    for name, text in man_pages(version).items():
        write(at(f"/usr/share/man/man{name[-1]}/{name}.gz"), gzip.compress(text.encode(), mtime=0))

    bash, zsh = (shell(main, {}, "jsvd", "_JSVD_COMPLETE").source() for shell in (BashComplete, ZshComplete))
    # When zsh loads click's script from a directory, the second tab only registers it, and completes nothing.
    zsh += "compdef _jsvd_completion jsvd\n"
    write(at("/usr/share/bash-completion/completions/jsvd"), bash)
    write(at("/usr/share/bash-completion/completions/qwhy"), (FILES / "qwhy.bash").read_text())
    write(at("/usr/share/zsh/site-functions/_jsvd"), zsh)
    write(at("/usr/share/zsh/site-functions/_qwhy"), (FILES / "qwhy.zsh").read_text())


def _unpack(wheel: Path, directory: Path) -> None:
    """A file that another Python's wheel has already brought is kept. Only its metadata may differ."""
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.endswith("/"):
                continue
            target, content = directory / name, archive.read(name)
            if not target.exists():
                write(target, content)
                target.chmod(0o644)
            elif ".dist-info/" not in name and target.read_bytes() != content:
                raise BuildError(
                    f"{name} differs between Pythons, so they cannot share it: see {wheel.name}."
                )


def _environment(root: Path, python: str) -> None:
    """The system's packages and PYTHONPATH stay visible, so that a site's rules can import from them.

    The bundled modules come first: `module load` may have put another version of one on PYTHONPATH.
    """
    home = PACKAGE_HOME / f"python{python}"
    staged = root / home.relative_to("/")
    write(staged / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = true\n")
    pointer = f"import sys; sys.path.insert(0, '{_MODULES}')\n"
    write(staged / f"lib/python{python}/site-packages/jsvd.pth", pointer)
    write(staged / "bin/jsvd", f"#!{home}/bin/python\nfrom jsvd.cli import main\n\nmain()\n")
    (staged / "bin/python").symlink_to(f"../../../../bin/python{python}")


def _copy(source: Path, patterns: list[str], target: Path) -> None:
    for path in (path for pattern in patterns for path in source.glob(pattern)):
        name = path.relative_to(source)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            write(target / name, path.read_bytes())


def _bundled(root: Path, libraries: list[Path]) -> str:
    """Each bundled library, with the files that hold its licence."""
    modules = root / _MODULES.relative_to("/")
    owners = {f"{name} {version}": f"{name}-{version}" for name, version in map(name_and_version, libraries)}
    lines = ["This package bundles these libraries, unchanged. Each is under its own licence.", ""]
    for title, stem in (owners | {"musl, linked into jsvshim": "jsvd-*"}).items():
        files = sorted(modules.glob(f"{stem}.dist-info/**/*"))
        licences = [one for one in files if one.name.upper().startswith(("LICEN", "COPY", "NOTICE"))]
        licences = [one for one in licences if one.is_file()] or [
            one for one in files if one.name == "METADATA"
        ]
        lines += [title, *(f"  /{one.relative_to(root)}" for one in licences)]
    return "\n".join(lines) + "\n"
