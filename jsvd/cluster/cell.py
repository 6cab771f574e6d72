"""Running Grid Engine's client programs against one cell, under a deadline."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO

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

    def start(
        self, program: str, *args: str, stderr: int | IO[bytes], **variables: str
    ) -> subprocess.Popen[bytes]:
        """Start a program with its output on a pipe. `variables` are added to its environment."""
        environment = self._environment() | variables
        path = _find(program, environment["SGE_ROOT"], self.root is not None)
        if not os.path.isdir(self.directory / "common"):
            raise ClusterError(
                f"there is no Grid Engine cell at {self.directory}: "
                "set SGE_ROOT and SGE_CELL, or root and cell under [cluster]"
            )
        try:
            return subprocess.Popen(
                [path, *args],
                env=environment,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        except OSError as error:
            raise ClusterError(f"cannot run {path}: {error.strerror}; check its installation") from None

    def run(self, program: str, *args: str) -> str:
        """What a program such as qconf prints. It is killed after `timeout` seconds."""
        command = " ".join([program, *args[:2]]) + (" ..." if len(args) > 2 else "")
        with self.start(program, *args, stderr=subprocess.PIPE) as process:
            try:
                output, errors = (
                    data.decode("utf-8", "surrogateescape")
                    for data in process.communicate(timeout=self.timeout)
                )
            except subprocess.TimeoutExpired:
                raise self.no_answer(command) from None
            finally:
                process.kill()  # if it has ended, this does nothing
        if process.returncode:
            raise self.failure(command, process.returncode, errors.strip() or output[-300:], output)
        return output

    def no_answer(self, command: str) -> ClusterError:
        return ClusterError(
            f"`{command}` gave no answer in {self.timeout:g} s: "
            "check that qmaster is running, or raise timeout under [cluster]"
        )

    def failure(self, command: str, status: int, message: str, output: str = "") -> ProgramFailed:
        complaint = " ".join(message.split())[:300]
        return ProgramFailed(
            f"`{command}` failed: {complaint or f'exit status {status}'}; check that qmaster is "
            f"running for {self.directory}, on the port given, and that this is an administrative host",
            output,
            complaint,
        )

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
