"""The words of a job that may be paths, resolved as text."""

import re
from collections.abc import Iterable, Iterator
from posixpath import normpath

from jsvd.job.job import Job

_PATH_MAX = 4096
_BETWEEN_PATHS = re.compile(r"[\s,;]+|\\[nt]")  # the engine sends a variable's newline as \n
_HOST = re.compile("^[^/:]*:")


def words_of(job: Job, variables: Iterable[tuple[str, bool]]) -> Iterator[tuple[list[str], bool]]:
    """Lists of words that may be paths, each with whether it may be recorded or could be a secret."""
    yield [arg.partition("=")[2] if arg[:1] == "-" else arg for arg in job.args], True
    if job.stdin:
        yield [_HOST.sub("", entry) for entry in job.stdin.split(",")], True
    for name, shown in variables:
        if text := job.ac.get(name):
            yield _listed(text), True
        if text := job.env.get(name):
            yield _listed(text), shown


def _listed(text: str) -> list[str]:
    """Split a variable's value into paths. A colon separates paths too, and URLs are dropped."""
    return [path for word in _BETWEEN_PATHS.split(text) if "://" not in word for path in word.split(":")]


def normal(path: str) -> str:
    path = normpath(path)
    return path[1:] if path[:2] == "//" else path  # POSIX lets two leading slashes stand


def resolved(words: Iterable[str], cwd: str) -> Iterator[str]:
    """The words as absolute paths. Relative ones are dropped if the job has no absolute cwd."""
    base = normal(cwd).rstrip("/") if cwd[:1] == "/" and len(cwd) <= _PATH_MAX else None
    for word in words:
        if word[:1] == "/":
            yield normal(word)
        elif base is not None and word and word[0] not in "~$" and "://" not in word:
            parts = normpath(word).split("/")
            up = parts.count("..")  # all are now at the front
            yield "/".join([base.rsplit("/", up)[0], *parts[up:]]) if parts != ["."] else base
