"""What every step of the build needs: the source tree, a way to run a program, and a way to fail."""

import shlex
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
FILES = SOURCE / "packager/files"


class BuildError(Exception):
    """The packages cannot be built. The text says why."""


def run(*argv: object) -> str:
    """What a program prints."""
    words = [str(word) for word in argv]
    try:
        done = subprocess.run(words, capture_output=True, text=True)
    except FileNotFoundError:
        raise BuildError(f"{words[0]} is missing: run `make dist` as root on Debian to install it.") from None
    if done.returncode:
        raise BuildError(f"`{shlex.join(words)}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def write(path: Path, content: str | bytes) -> None:
    """A file that starts with #! or is a program becomes executable."""
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    path.chmod(0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644)
