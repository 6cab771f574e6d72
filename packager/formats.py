"""Packs a tree of files as a .deb and as an .rpm."""

import hashlib
import platform
import shutil
from pathlib import Path

from packager.tools import FILES, run, write
from packager.wheels import GLIBC, PYTHONS

_SUMMARY = "Submission policy service for Grid Engine"
_DESCRIPTION = (
    "jsvd accepts, corrects or rejects each job by a policy, as the job submission",
    "verifier (JSV) of a Grid Engine cluster. Installing it changes no cluster.",
)
_GLIBC = ".".join(map(str, GLIBC))


def _script(steps: str) -> str:
    return f"set -e\n{(FILES / 'hooks.sh').read_text()}\n{steps}\n"


def _linked_copy(tree: Path, target: Path) -> Path:
    run("cp", "--archive", "--link", tree, target)
    return target


def build_deb(tree: Path, version: str, scratch: Path) -> Path:
    root, architecture = _linked_copy(tree, scratch / "deb"), run("dpkg", "--print-architecture").strip()
    (root / "usr/share/zsh/site-functions").rename(root / "usr/share/zsh/vendor-completions")
    files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    depends = (
        " | ".join(f"python{python}" for python in PYTHONS),
        *(f"libc6 (>= {_GLIBC})", "libgcc-s1", "libstdc++6", "systemd | systemd-sysusers", "tzdata"),
    )
    control = {
        "Package": "jsvd",
        "Version": version,
        "Architecture": architecture,
        "Maintainer": "The jsvd project",
        "Installed-Size": sum(path.stat().st_size for path in files) // 1024,
        "Depends": ", ".join(depends),
        "Section": "admin",
        "Priority": "optional",
        "Description": "\n ".join((_SUMMARY, *_DESCRIPTION)),
    }
    write(root / "DEBIAN/control", "".join(f"{key}: {value}\n" for key, value in control.items()))
    sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n" for path in files)
    write(root / "DEBIAN/md5sums", "".join(sums))
    scripts = {
        "postinst": "configure\nstart_new_version",  # also when dpkg undoes a failed upgrade or removal
        "prerm": "case $1 in remove) before_removal ;; upgrade) forget_bytecode ;; esac",
        "postrm": "case $1 in remove) reload_units ;; esac",
    }
    for name, steps in scripts.items():
        write(root / "DEBIAN" / name, f"#!/bin/sh\n{_script(steps)}")
    package = scratch / f"jsvd_{version}_{architecture}.deb"
    run("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, package)
    return package


def build_rpm(tree: Path, version: str, scratch: Path) -> Path:
    root = _linked_copy(tree, scratch / "rpm")
    scripts = {
        "post": "forget_bytecode\nconfigure",
        "posttrans": "start_new_version",  # by now the old version's files are gone
        "preun": 'if [ "$1" = 0 ]; then before_removal; fi',
        "postun": 'if [ "$1" = 0 ]; then reload_units; fi',
    }
    lines = [
        "Name: jsvd",
        f"Version: {version}",
        "Release: 1",
        f"Summary: {_SUMMARY}",
        "License: Unspecified",  # rpmbuild demands the field
        "AutoReqProv: no",  # or it would offer the bundled libraries to other packages
        f"Requires: ({' or '.join(f'python{python}' for python in PYTHONS)})",
        f"Requires: glibc >= {_GLIBC}, libgcc, libstdc++, tzdata",
        "Requires: coreutils, findutils, grep, systemd",
        "%description",
        *_DESCRIPTION,
        *(f"%{name}\n{_script(steps).replace('%', '%%')}" for name, steps in scripts.items()),
        "%files",
        "%defattr(-,root,root,-)",
        *("/usr/bin/*", "/usr/lib/jsvd", "/usr/lib/systemd/system/*", "/usr/lib/sysusers.d/*"),
        *("/usr/share/jsvd", "/usr/share/bash-completion/completions/*", "/usr/share/zsh/site-functions/*"),
        *("%doc /usr/share/doc/jsvd", "%doc /usr/share/man/man*/*"),
    ]
    write(scratch / "jsvd.spec", "\n".join(lines) + "\n")
    macros = {
        "_topdir": scratch / "rpmbuild",
        "_dbpath": scratch / "rpmdb",
        "_buildhost": "localhost",
        "_build_id_links": "none",
        "_binary_payload": "w6.gzdio",  # which every rpm can read
    }
    defines = [word for name, value in macros.items() for word in ("--define", f"{name} {value}")]
    run("rpmbuild", "-bb", "--buildroot", root, *defines, scratch / "jsvd.spec")
    (package,) = (scratch / "rpmbuild/RPMS" / platform.machine()).glob("*.rpm")
    return Path(shutil.move(package, scratch))
