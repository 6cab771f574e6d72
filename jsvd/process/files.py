"""Writing a small file of the state directory."""

import os
from pathlib import Path


def replace_durably(path: Path, text: str | None) -> None:
    """Write the file, or remove it for None. A power cut leaves either the old state or the new one."""
    if text is None:
        path.unlink(missing_ok=True)
    else:
        temporary = path.with_name(f"{path.name}.new")
        with temporary.open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
