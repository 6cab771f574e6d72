"""The lists of `[host:]path` that -i, -o, -e and -S take.

The engine splits a list at every comma, and each entry at its first colon. A comma cannot be escaped. A colon
can: `:/tmp/10:00/log` names no host.
"""

import re

from jsvd.job.errors import BadEdit

_HOST = re.compile("[A-Za-z0-9_][A-Za-z0-9_.-]*")


def checked_paths(param: str, text: str) -> str:
    """The list in a form in which the engine finds no host that was not meant."""
    entries: dict[str, str] = {}
    for entry in text.split(","):
        host, colon, _ = entry.partition(":")
        if not (colon and _HOST.fullmatch(host)):
            entry, host = f":{entry}" if colon and host else entry, ""
        if host.lower() in entries:
            raise BadEdit(
                f"{param} takes one path for each host, and a comma starts another: {text[:80]!r} has two"
            )
        entries[host.lower()] = entry
    return ",".join(entries.values())


def within_directory(text: str, directory: str) -> str:
    """A path that a rule made from the job's own directory is one path, whatever that directory holds."""
    if "," in directory and directory in text:
        raise BadEdit(f"Grid Engine cannot take a path with a comma in it, as in {directory[:80]!r}")
    return f":{text}" if ":" in directory and text.startswith(directory) else text
