"""The differences between the files of two revisions."""

import difflib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from jsvd.revisions.entry import PolicyFiles

_NO_NEWLINE = b"\n\\ No newline at end of file\n"


class FileChange(NamedTuple):
    path: Path
    change: Literal["added", "removed", "changed"]
    diff: bytes  # as `diff -u` prints it


def changes(old: PolicyFiles, new: PolicyFiles, old_name: str, new_name: str) -> Iterator[FileChange]:
    """The two policies are paired, and other files by their relative paths, so a draft can be anywhere."""
    before, after = _by_relative_path(old), _by_relative_path(new)
    for relative in before | after:
        was, now = before.get(relative), after.get(relative)
        if was and now and old[was] == new[now]:
            continue
        labels = [bytes(path) if path else b"/dev/null" for path in (was, now)]
        texts = (old[was] if was else b"", new[now] if now else b"")
        old_lines, new_lines = (io.BytesIO(text).readlines() for text in texts)
        names = [name.encode(errors="surrogateescape") for name in (old_name, new_name)]
        hunks = list(difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines))[2:]
        head = b"--- %s\t%s\n+++ %s\t%s\n" % (labels[0], names[0], labels[1], names[1])
        diff = head + b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in hunks)
        change: Literal["added", "removed", "changed"] = (
            "changed" if was and now else "added" if now else "removed"
        )
        yield FileChange(now or before[relative], change, diff)


def _by_relative_path(files: PolicyFiles) -> dict[Path | None, Path]:
    policy, *others = files
    paths: dict[Path | None, Path] = {None: policy}
    for path in others:
        paths[path.relative_to(policy.parent) if path.is_relative_to(policy.parent) else path] = path
    return paths
