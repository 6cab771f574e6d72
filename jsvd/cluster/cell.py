"""Running Grid Engine's client programs against one cell, under a deadline."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from jsvd.job.errors import JsvdError

_DEBIAN_ROOT = "/var/lib/gridengine"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class ClusterError(JsvdError):
    """The cluster, or a snapshot of it, cannot be read. The message names the cause and the fix."""


class ProgramFailed(ClusterError):
    """A program ran and failed. `output` is its stdout, and `complaint` its error message on one line."""

    def __init__(self, message: str, output: str, complaint: str) -> None:
        super().__init__(message)
        self.output = output
        self.complaint = complaint


@dataclass(frozen=True)
class Cell:
    """Where qmaster is. A field left as None comes from the environment, else from Debian's defaults."""

    root: str | None = None
    cell: str | None = None
    port: int | None = None
    timeout: float = 30.0

    @property
    def directory(self) -> Path:
        """`$SGE_ROOT/$SGE_CELL`."""
        environment = self._environment()
        return Path(environment["SGE_ROOT"], environment["SGE_CELL"])

    def locate(self, program: str) -> tuple[str, dict[str, str]]:
        """The program's path, and its environment."""
        environment = self._environment()
        path = _find(program, environment["SGE_ROOT"], self.root is not None)
        if not os.path.isdir(self.directory / "common"):
            raise ClusterError(
                f"there is no Grid Engine cell at {self.directory}: "
                "set SGE_ROOT and SGE_CELL, or root and cell under [cluster]"
            )
        return path, environment

    def run(self, program: str, *args: str) -> str:
        """What a program such as qconf prints. It is killed after `timeout` seconds."""
        path, environment = self.locate(program)
        command = " ".join([program, *args[:2]]) + (" ..." if len(args) > 2 else "")
        try:
            done = subprocess.run(
                [path, *args],
                env=environment,
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            raise ClusterError(
                f"`{command}` gave no answer in {self.timeout:g} s: "
                "check that qmaster is running, or raise timeout under [cluster]"
            ) from None
        except OSError as error:
            raise ClusterError(f"cannot run {path}: {error.strerror}; check its installation") from None
        if done.returncode:
            complaint = " ".join((done.stderr.strip() or done.stdout[-300:]).split())[:300]
            raise ProgramFailed(
                f"`{command}` failed: {complaint or f'exit status {done.returncode}'}; check that qmaster is "
                f"running for {self.directory}, on the port given, and that this is an administrative host",
                done.stdout,
                complaint,
            )
        return done.stdout

    def _environment(self) -> dict[str, str]:
        environment = os.environ | {
            "SGE_ROOT": os.path.abspath(self.root or os.environ.get("SGE_ROOT") or _DEBIAN_ROOT),
            "SGE_CELL": self.cell or os.environ.get("SGE_CELL") or "default",
            "SGE_SINGLE_LINE": "1",
            "LC_ALL": "C",
        }
        if self.port:
            environment["SGE_QMASTER_PORT"] = str(self.port)
        return environment


def _find(program: str, root: str, root_first: bool) -> str:
    """With `root_first`, prefer the cell's own program: one of another engine would hang on its qmaster."""
    machine = _ARCHITECTURES.get(platform.machine(), platform.machine())
    directories = sorted(
        Path(root, "bin").glob("*"), key=lambda directory: not directory.name.endswith(machine)
    )
    own, others = list(map(str, directories)), os.get_exec_path()
    path = shutil.which(program, path=os.pathsep.join(own + others if root_first else others + own))
    if path is None:
        raise ClusterError(
            f"{program} is neither on PATH nor under {root}/bin: "
            "install Grid Engine's client programs, or set SGE_ROOT or root under [cluster]"
        )
    return path
