"""Splits a command line, a script's `#$` lines or an option file into qsub's options."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jsvd.job.dialect import Dialect
from jsvd.job.errors import JsvdError
from jsvd.job.qsub_dialect import ANY_QSUB, ONLY_UNIVA
from jsvd.job.text import suggest

_NO_VALUE = (
    *("V", "X", "clear", "cwd", "h", "hard", "notify", "soft"),
    *("inherit", "noshell", "nostdin", "terse", "verbose", "verify"),
)
_VALUE_COUNTS = dict.fromkeys(_NO_VALUE, 0) | ONLY_UNIVA | {"pe": 2}  # any other option has one
_PIECES = re.compile(r"""['"]{1,2}|[ \t]+|[^'" \t]+""")
_FILE_LIMIT = 100  # option files for one job, however they include each other


class QsubError(JsvdError, ValueError):
    """A command line that qsub itself would refuse."""


class Option(NamedTuple):
    name: str
    values: list[str]
    strength: str  # "hard" or "soft"
    scope: str  # as the prefix of a parameter's name


class OptionReader:
    """Reads the options of one job. `note` is told of those that it passes over."""

    def __init__(
        self, dialect: Dialect, read_file: Callable[[str], str | None], note: Callable[[str], None]
    ) -> None:
        self._dialect, self._read_file, self._note = dialect, read_file, note
        self._files = 0

    def line(self, words: Sequence[str], in_file: bool = False) -> tuple[list[Option], list[str]]:
        """One line's options, and the words after them. -soft and -scope last to the end of the line."""
        options: list[Option] = []
        at, strength, scope, for_some_tasks = 0, "hard", "", False
        while at < len(words) and words[at].startswith("-") and words[at] not in ("-", "--"):
            name = words[at][1:]
            count = self._value_count(words, at, in_file)
            values = list(words[at + 1 : at + 1 + count])
            if len(values) < count:
                wanted = "a name and a number of slots" if name == "pe" else f"{count} values"
                raise QsubError(f"-{name} needs {'a value' if count == 1 else wanted}.")
            at += 1 + count
            for_some_tasks |= name == "petask"
            if name in ONLY_UNIVA or name not in ANY_QSUB.options or (for_some_tasks and name in ("l", "q")):
                self._note(passed_over(name, values))
            elif name == "@":
                options += self._option_file(values[0])
            elif name in ("hard", "soft"):
                strength = name
            else:
                if name == "scope":
                    scope = "" if values[0] == "global" else f"{values[0]}_"
                options.append(Option(name, values, strength, scope))
        return options, list(words[at:])

    def _value_count(self, words: Sequence[str], at: int, in_file: bool) -> int:
        name, qsub = words[at][1:], self._dialect.qsub
        if name == "binding" and name in qsub.options:
            return 2 if at + 1 < len(words) and words[at + 1] in ("set", "env", "pe") else 1
        if name in qsub.options or (qsub.has_more_options and name in ANY_QSUB.options):
            return _VALUE_COUNTS.get(name, 1)
        if qsub.has_more_options:  # its values run to the next option, or to a command line's last word
            end = at + 1
            while end < len(words) - (not in_file) and not words[end].startswith("-"):
                end += 1
            return end - at - 1
        if name in ANY_QSUB.options:
            raise QsubError(f"qsub has no option -{name} on this engine ({self._dialect.name}).")
        valid = [f"-{option}" for option in sorted(qsub.options)]
        raise QsubError(f"qsub has no option {words[at][:80]}.{suggest(words[at], valid)}")

    def _option_file(self, path: str) -> list[Option]:
        self._files += 1
        if self._files > _FILE_LIMIT or (text := self._read_file(path)) is None:
            raise QsubError(f"The option file {path} cannot be read, or includes itself.")
        return list(self.file(text, ""))

    def file(self, text: str, prefix: str) -> Iterator[Option]:
        """The options on a script's lines that begin with `prefix`, or on all lines of an option file."""
        for number, line in enumerate(text.split("\n"), 1):
            if prefix and f"\r{prefix}" in line:
                self._note(
                    f"qsub reads no {prefix} line after a bare carriage return: save with Unix line ends"
                )
            if not line.startswith(prefix):
                if line.lstrip("\ufeff \t\xa0").startswith(prefix):
                    self._note(f"qsub does not read the script's line {number}: {prefix} must begin the line")
            else:
                options, rest = self.line(_words(line[len(prefix) :]), in_file=True)
                if rest:
                    file = "script" if prefix else "option file"
                    raise QsubError(f"{rest[0][:80]!r} is not an option, in the {file}'s line {line[:80]!r}.")
                yield from options


def passed_over(name: str, values: Sequence[str]) -> str:
    option = " ".join((f"-{name}", *values))[:80]
    return f"{option} is passed over: what Univa or Altair Grid Engine makes of it is not known"


def _words(line: str) -> list[str]:
    """As qsub splits a file's line, which is not as a shell would.

    A backslash is text, and # begins a comment even within quotes. Each quote is dropped, and opens or
    closes a run of its own kind unless it directly follows another. A run left open ends with the line.
    """
    words: list[list[str]] = [[]]
    quoting: set[str] = set()
    for piece in _PIECES.findall(line.partition("#")[0].strip(" \t\r")):
        if piece[0] in "'\"":
            quoting ^= {piece[0]}
            words[-1].append("")
        elif piece[0] in " \t" and not quoting:
            words.append([])
        else:
            words[-1].append(piece)
    return ["".join(pieces) for pieces in words if pieces]
