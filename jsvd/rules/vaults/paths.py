"""The words of a job that may be paths, resolved as text."""

import re
from collections.abc import Iterable, Iterator
from posixpath import normpath

from jsvd.job.job import Job

_PATH_MAX = 4096
_BETWEEN_PATHS = re.compile(r"[\s,;]+|\\[nt]")  # the engine sends a variable's newline as \n
_INNER_PATH = re.compile(
    r"""(?:^-\w|(?<![^\s,;:=|&<>('"`@\[{])|(?<=\\[nt]))"""  # what comes before it
    r"""((?:\.\.?)?/[^\s,;|&<>()'"`:\\]*)"""
)
"""A path at the start of a word, after a one-letter option, or after what separates words for a program."""
_PLAIN = re.compile(r"[\w./-]+")
_URL = re.compile(r"""(?<=\w)://[^\s,;'"]*""")
_NAME_OF_VALUE = re.compile(r"^(?:-[^=]*=?|[\w.-]+=)")
_HOST = re.compile("^[^/:]*:")


def words_of(job: Job, variables: Iterable[tuple[str, bool]]) -> Iterator[tuple[list[str], bool]]:
    """Lists of words that may be paths, each with whether it may be recorded or could be a secret."""
    yield [path for arg in job.args for path in _in_argument(arg)], True
    if (command := job.command) and " " in command:  # as in qsub -b y 'cat FILE'
        yield _INNER_PATH.findall(_URL.sub("", command.partition(" ")[2])), True
    if job.stdin:
        yield [_HOST.sub("", entry) for entry in job.stdin.split(",")], True
    for name, shown in variables:
        if text := job.ac.get(name):
            yield _listed(text), True
        if text := job.env.get(name):
            yield _listed(text), shown


def _in_argument(arg: str) -> list[str]:
    """The paths inside a list or a command line; or else the argument, without any `NAME=` before it."""
    if arg[:1] == "/" and _PLAIN.fullmatch(arg):
        return [arg]
    value = _NAME_OF_VALUE.sub("", arg)
    inner = _INNER_PATH.findall(_URL.sub("", arg)) if "/" in arg else []
    # One path that begins the value is all of it, since a file's name may hold a space or a comma.
    return [value] if not inner or (len(inner) == 1 and value.startswith(inner[0])) else inner


def _listed(text: str) -> list[str]:
    """Split a variable's value into paths. A colon separates paths too, and URLs are dropped."""
    return [path for word in _BETWEEN_PATHS.split(text) if "://" not in word for path in word.split(":")]


def normalized(path: str) -> str:
    path = normpath(path)
    return path[1:] if path[:2] == "//" else path  # POSIX lets two leading slashes stand


def resolved(words: Iterable[str], cwd: str) -> Iterator[str]:
    """The words as absolute paths. Relative ones are dropped if the job has no absolute cwd."""
    base = normalized(cwd).rstrip("/") if cwd[:1] == "/" and len(cwd) <= _PATH_MAX else None
    for word in words:
        if word[:1] == "/":
            yield normalized(word)
        elif base is not None and word and word[0] not in "~$" and "://" not in word:
            parts = normpath(word).split("/")
            up = parts.count("..")  # all are now at the front
            yield "/".join([base.rsplit("/", up)[0], *parts[up:]]) if parts != ["."] else base
