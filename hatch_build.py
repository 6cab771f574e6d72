"""Build hook: compile jsvshim, install it and qwhy beside `jsvd`, and ship deploy/."""

import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_MUSL_LICENCE = Path("/usr/share/doc/musl/copyright")


class ShimHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Static musl starts in a third of glibc's time, which every `qsub -jsv` pays.
        static = shutil.which("musl-gcc")
        compiler = ["musl-gcc", "-static"] if static else shlex.split(os.getenv("CC", "cc"))
        if not shutil.which(compiler[0]):
            raise SystemExit(f"jsvshim needs a C compiler, and {compiler[0]} is missing: install gcc.")
        self._scratch = tempfile.TemporaryDirectory()
        shim = Path(self._scratch.name, "jsvshim")
        sources = sorted(Path(self.root, "jsvshim").glob("*.c"))
        subprocess.run([*compiler, "-O2", "-s", "-Wall", "-Wextra", "-o", shim, *sources], check=True)
        build_data["shared_scripts"] = {str(shim): "jsvshim", str(Path(self.root, "qwhy")): "qwhy"}
        if version != "editable":  # which reads the checkout's own
            build_data["force_include"][str(Path(self.root, "deploy"))] = "jsvd/deploy"
        build_data["pure_python"] = False
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        if static:  # it needs no C library, so it runs on any Linux of this architecture
            machine = platform.removeprefix("linux_")
            platform = f"manylinux_2_17_{machine}.musllinux_1_1_{machine}"
            if _MUSL_LICENCE.exists():
                build_data["extra_metadata"] = {str(_MUSL_LICENCE): "musl/COPYRIGHT"}
        build_data["tag"] = f"py3-none-{platform}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
