"""The installation of Grid Engine whose programs the tests run: Debian's, or $JSVD_TEST_ENGINE."""

import os
import re
import subprocess
from functools import cached_property
from pathlib import Path
from subprocess import PIPE, STDOUT

_DEBIAN = "/var/lib/gridengine"


class Installation:
    """An $SGE_ROOT, with bin, lib, utilbin and util. It is only read: none of its own cells is used."""

    def __init__(self, root):
        self.root = Path(root).absolute()

    @cached_property
    def arch(self):
        script = self.root / "util/arch"
        if not script.exists():
            raise RuntimeError(
                f"Grid Engine is not installed in {self.root}: run `make test`, which installs Debian's, "
                "or set JSVD_TEST_ENGINE to the $SGE_ROOT of an installation"
            )
        return subprocess.check_output([script], text=True).strip()

    @cached_property
    def env(self):
        """What its programs need in their environment."""
        programs = [str(self.root / part / self.arch) for part in ("bin", "utilbin")]
        return {
            "PATH": ":".join([*programs, "/usr/sbin:/usr/bin:/sbin:/bin"]),
            "LD_LIBRARY_PATH": str(self.root / "lib" / self.arch),
        }

    @property
    def drmaa_flags(self):
        """For cc, to link a program with its DRMAA library. Debian keeps that apart."""
        own = self.root / "lib" / self.arch
        directory = own if (own / "libdrmaa.so").exists() else "/usr/lib/gridengine-drmaa/lib"
        return [f"-I{self.root}/include", f"-L{directory}", "-ldrmaa", f"-Wl,-rpath,{directory}"]

    @cached_property
    def name(self):
        """`soge`, or `ocs-9.1` and so on. It is not asked of jsvd, whose own answer the tests check."""
        # Unlike qconf, qping prints its version with no cell.
        banner = subprocess.run(
            ["qping", "-help"], env=self.env, stdout=PIPE, stderr=STDOUT, text=True
        ).stdout
        if banner.startswith("SGE 8."):
            return "soge"
        if found := re.match(r"[OG]CS (\d+\.\d+)", banner):
            return f"ocs-{found[1]}"
        raise RuntimeError(f"the tests do not know the engine in {self.root}: {banner}")

    @property
    def family(self):
        """`soge` or `ocs`."""
        return self.name.partition("-")[0]

    @property
    def shims(self):
        """How many JSVs qmaster runs: one for each of the worker threads that its installer gives it."""
        return 2 if self.family == "soge" else 4

    def is_one_of(self, *names):
        """Each is a name, such as `ocs-9.0`, or a family."""
        return self.name in names or self.family in names


ENGINE = Installation(os.environ.get("JSVD_TEST_ENGINE") or _DEBIAN)
