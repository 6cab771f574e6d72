"""A TOML file that people write, and the list of mistakes found in it."""

import bisect
import io
import itertools
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from jsvd.expression.errors import ExpressionError
from jsvd.policy.errors import Diagnostic, PolicyError
from jsvd.policy.files import Files
from jsvd.policy.nesting import DEPTH_LIMIT, is_too_deep, line_of_long_key
from jsvd.policy.validation import describe_problem

PASTED_CHARACTERS = frozenset("\u201c\u201d\u2018\u2019\xa0")  # from a word processor; they look plain
Model = TypeVar("Model", bound=BaseModel)
Key = Sequence[str | int]

_HEADER = re.compile(r"\s*\[\[\s*(\w+)\s*\]\]")


def in_order(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """File by file, by line, and each once."""
    files = {file: place for place, file in enumerate(dict.fromkeys(one.file for one in diagnostics))}
    return sorted(dict.fromkeys(diagnostics), key=lambda one: (files[one.file], one.line or 0))


class WrittenExpression(NamedTuple):
    """An expression, or a template with some in it, as it stands in the file."""

    location: "Location"
    text: str
    is_template: bool


class Source:
    """A parsed TOML file. It collects mistakes, so that all can be reported together.

    `blocks` is the name of the file's array of tables: "rule" or "case". A block is one of those tables.
    tomllib keeps no line numbers, so `find` searches the text for the line of a key.
    """

    def __init__(
        self, path: Path, blocks: str, files: Files | None = None, parent: "Source | None" = None
    ) -> None:
        """An included file adds to the lists of its `parent`."""
        self.path, self.blocks, self.files = path, blocks, files or Files()
        self.mistakes: list[Diagnostic] = parent.mistakes if parent else []
        self.warnings: list[Diagnostic] = parent.warnings if parent else []  # these do not stop its use
        self.expressions: list[WrittenExpression] = parent.expressions if parent else []  # for later checks
        self.text = self._read()
        self._lines = self.text.split("\n")
        self._starts: dict[str, list[int]] = {}  # the lines of the headers of each array of tables
        for number, line in enumerate(self._lines):
            if header := _HEADER.match(line):
                self._starts.setdefault(header[1], []).append(number)
        self.document = self._parse()

    def _fatal(self, message: str, line: int | None = None) -> PolicyError:
        return PolicyError([Diagnostic(str(self.path), line, None, "", message)])

    def _parse(self) -> dict[str, Any]:
        if line := line_of_long_key(self.text):
            advice = "If the dots belong to one name, put it in quotes."
            raise self._fatal(f"this key has more than the limit of {DEPTH_LIMIT} parts. {advice}", line)
        try:
            document = tomllib.loads(self.text)
        except ValueError as error:
            raise self._unreadable(str(error)) from None
        except RecursionError:
            document = None
        if document is None or is_too_deep(document):
            raise self._fatal(f"its tables or lists are nested deeper than the limit of {DEPTH_LIMIT}.")
        return document

    def _read(self) -> str:
        try:
            return io.TextIOWrapper(io.BytesIO(self.files.read(self.path)), "utf-8-sig").read()
        except OSError as error:
            raise self._fatal(f"cannot read the file: {error.strerror}.") from None
        except UnicodeError:
            raise self._fatal("the file is not UTF-8 text: save it as UTF-8.") from None

    def _unreadable(self, message: str) -> PolicyError:
        match = re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", message, re.DOTALL)
        if not match:
            return self._fatal(f"not valid TOML: {message}.")
        line, at = self._lines[int(match[2]) - 1], int(match[3]) - 1
        if set(line) & PASTED_CHARACTERS:
            hint = " The line has curly quotes or a no-break space: type plain ones."
        elif "overwrite" in match[1] or "twice" in match[1]:
            hint = " The key appears twice in one table; is a [[header]] missing above it?"
        else:
            hint = " Text, sizes and durations go in quotes." if "=" in line[:at] else ""
        text = f"not valid TOML: {match[1]}.{hint}"
        return PolicyError([Diagnostic(str(self.path), int(match[2]), None, "", text, line, at, at + 1)])

    def raise_mistakes(self) -> None:
        if self.mistakes:
            raise PolicyError(in_order(self.mistakes))

    def find(self, block: int | None, key: Key, array: str | None = None) -> int | None:
        """The number of the line that best matches `key`, within a block if one is given."""
        starts = self._starts.get(array or self.blocks, [])
        if block is not None and block >= len(starts):
            return None
        first, last = 0 if block is None else starts[block], len(self._lines)
        for others in self._starts.values() if block is not None else ():
            if (following := bisect.bisect(others, first)) < len(others):
                last = min(last, others[following])
        best = None if block is None else first
        for part in key:
            if isinstance(part, str):
                pattern = re.compile(rf"""(?:^|[\s.\[{{,"']){re.escape(part)}["']?\s*[=.\]]""")
            else:  # one of a list of tables, each under a header or on a line of its own
                pattern = re.compile(r"^\s*(?:\[\[.*\.|\{)")
            lines = (n for n in range(best or first, last) if not self._lines[n].lstrip().startswith("#"))
            found = (n for n in lines if pattern.search(self._lines[n]))
            best = next(itertools.islice(found, part if isinstance(part, int) else 0, None), best)
        return None if best is None else best + 1


class Location:
    """A key in a Source, perhaps within a block. Mistakes are reported through it, to get their line."""

    def __init__(
        self,
        source: Source,
        block: int | None = None,
        name: str | None = None,
        key: Key = (),
        array: str | None = None,  # that the block is in, if not the source's usual one
    ) -> None:
        self.source, self.block, self.name, self.key, self.array = source, block, name, tuple(key), array

    def within(self, *key: str | int) -> "Location":
        return Location(self.source, self.block, self.name, (*self.key, *key), self.array)

    @property
    def line(self) -> int | None:
        return self.source.find(self.block, self.key, self.array)

    @property
    def place(self) -> str:
        """FILE:LINE"""
        return f"{self.source.path}:{line}" if (line := self.line) else str(self.source.path)

    def report(self, message: str, text: str | None = None, start: int = 0, end: int | None = None) -> None:
        """The caret goes under a part of `text`, or without one, under the key in the file's line."""
        self.source.mistakes.append(self.diagnostic(message, text, start, end))

    def warn(self, message: str, text: str | None = None, start: int = 0, end: int | None = None) -> None:
        """Like `report`, for what is probably wrong but does not stop the policy from loading."""
        self.source.warnings.append(self.diagnostic(message, text, start, end))

    def diagnostic(self, message: str, text: str | None, start: int, end: int | None) -> Diagnostic:
        line = self.line
        names = [part for part in self.key if isinstance(part, str)]
        if text is None:
            text = self.source._lines[line - 1].strip() if line else ""
            start = max(0, text.find(names[-1])) if names else 0
            end = start + len(names[-1]) if names and names[-1] in text else None
        path, stop = str(self.source.path), len(text) if end is None else end
        key = ".".join([self.array, *names] if self.array else names)
        return Diagnostic(path, line, self.name, key, message, text, start, stop, self.source.blocks)

    def report_errors(self, errors: list[ExpressionError], text: object, is_template: bool = True) -> None:
        """Call this for each text that was compiled, or list of them, even if it had no errors."""
        texts = text if isinstance(text, list) else [text]
        self.source.expressions += [
            WrittenExpression(self, one, is_template) for one in texts if isinstance(one, str)
        ]
        for error in errors:
            record = self.warn if error.warning else self.report
            record(error.message, text if isinstance(text, str) else None, error.start, error.end)

    def validate(self, model: type[Model], table: object) -> Model | None:
        """Report what is wrong, and go on with the keys that are right, so that all mistakes show at once."""
        try:
            return model.model_validate(table)
        except ValidationError as error:
            problems = error.errors()
        for problem in problems:
            self.within(*problem["loc"]).report(describe_problem(model, problem))
        wrong = {problem["loc"][0] for problem in problems if problem["loc"]}
        if not isinstance(table, dict):
            return None
        try:
            return model.model_validate({key: value for key, value in table.items() if key not in wrong})
        except ValidationError:
            return None
