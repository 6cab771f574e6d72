"""Finds and parses all the files of a policy, before anything in them is compiled."""

import fnmatch
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from jsvd.policy import schema
from jsvd.policy.errors import PolicyError
from jsvd.policy.files import Files
from jsvd.policy.source import Location, Source

DEPTH_LIMIT = 20
_WILD = re.compile(r"[*?[]")
# What editors, patch and package managers leave beside a file.
_LEFTOVER = re.compile(
    r"^[.#]|[~#]$|\.(bak|old|orig|rej|save|sw[a-p]|tmp|dpkg-\w+|ucf-\w+|rpm(new|save|orig)|pac(new|save))(\.|$)"
)


@dataclass(eq=False)
class Part:
    """One file of a policy."""

    source: Source
    content: schema.IncludedFile
    includes: dict[int, "Include"] = field(default_factory=dict)  # by the number of the [[rule]]

    def walk(self) -> Iterator["Part"]:
        """This file, and all that it includes, directly or not."""
        yield self
        for include in self.includes.values():
            for part in include.parts:
                yield from part.walk()


class Include(NamedTuple):
    when: str | bool | None
    parts: list[Part]


def read_parts(source: Source, content: schema.IncludedFile) -> Part:
    """Raises PolicyError if a file is unreadable: every use of its names would look like a mistake too."""
    reader = _Reader(source.files)
    main = reader.part(source, content, {source.files.identity(source.path): source.path})
    if reader.incomplete:
        source.raise_mistakes()
    return main


class _Reader:
    def __init__(self, files: Files) -> None:
        self.files, self.incomplete = files, False
        self._included: dict[str, Location] = {}  # by the file's identity

    def part(self, source: Source, content: schema.IncludedFile, chain: dict[str, Path]) -> Part:
        """`chain` is the files that led to this one, and itself."""
        part = Part(source, content)
        for index, table in enumerate(content.rule):
            if "include" in table:
                part.includes[index] = self._include(Location(source, index), table, chain)
        return part

    def _include(self, location: Location, table: dict[str, Any], chain: dict[str, Path]) -> Include:
        spec = location.validate(schema.IncludeSettings, table)
        if spec is None:
            self.incomplete = True
            return Include(None, [])
        here = location.within("include")
        parts = (self._open(here, path, chain) for path in self._paths(here, spec.include))
        return Include(spec.when, [part for part in parts if part])

    def _fail(self, location: Location, message: str) -> None:
        location.report(message)
        self.incomplete = True

    def _paths(self, location: Location, pattern: str) -> list[Path]:
        try:
            paths = _matching(pattern, location.source.path.parent, self.files)
        except OSError as error:
            self._fail(location, f"cannot read {error.filename}: {error.strerror}.")
        except ValueError as error:
            self._fail(location, f"{error}.")
        else:
            if not paths:
                location.warn(f"no file matches {location.source.path.parent / pattern}.")
            return paths
        return []

    def _open(self, location: Location, path: Path, chain: dict[str, Path]) -> Part | None:
        identity = self.files.identity(path)
        if problem := self._problem(path, identity, chain):
            self._fail(location, problem)
            return None
        self._included[identity] = location
        try:
            source = Source(path, "rule", self.files, location.source)
        except PolicyError as error:
            location.source.mistakes += error.mistakes
            self.incomplete = True
            return None
        if not source.text.strip():
            location.warn(f"{path} is empty; it may have been only partly written.")
        top, document = Location(source), dict(source.document)
        for key in schema.SETTINGS.intersection(document):
            top.within(key).report("an included file holds no settings: move this to the main policy file.")
            del document[key]
        content = top.validate(schema.IncludedFile, document) or schema.IncludedFile()
        return self.part(source, content, chain | {identity: path})

    def _problem(self, path: Path, identity: str, chain: dict[str, Path]) -> str | None:
        if identity in chain:
            circle = [*list(chain.values())[list(chain).index(identity) :], path]
            return f"a file cannot include itself: {' includes '.join(map(str, circle))}."
        if identity in self._included:
            return f"{path} is already included at {self._included[identity].place}."
        if len(chain) > DEPTH_LIMIT:
            return f"includes are nested deeper than the limit of {DEPTH_LIMIT}."
        if self.files.is_directory(path):
            return f"{path} is a directory: add /*.toml to include the files in it."
        if os.path.exists(path) and not self.files.is_file(path):  # reading a pipe might never end
            return f"{path} is not a regular file."
        try:
            self.files.read(path)
        except OSError as error:
            return f"cannot read {path}: {error.strerror}."
        return None


def _matching(pattern: str, directory: Path, files: Files) -> list[Path]:
    """In the order of their names. Unlike `glob`, it takes no unreadable directory for an empty one."""
    _check(pattern)
    paths, names = [directory], Path(pattern).parts
    for name in names:
        if _WILD.search(name):
            paths = [
                path / found
                for path in paths
                for found in sorted(files.names_in(path))
                if fnmatch.fnmatchcase(found, name) and not _LEFTOVER.search(found)
            ]
        else:
            paths = [path / name for path in paths]
    if _WILD.search(names[-1]):
        return [path for path in paths if not files.is_directory(path)]
    return list(filter(files.exists, paths))


def _check(pattern: str) -> None:
    if not Path(pattern.strip()).parts or not pattern.isprintable():
        raise ValueError("give a file, or a pattern such as policy.d/*.toml")
    if "**" in pattern:
        raise ValueError("a pattern cannot have **: write one * for each level, as in policy.d/*/*.toml")
    if re.search(r"\{.*,.*\}|^~|\$[\w{]", pattern):
        raise ValueError("a pattern has only *, ? and [ ]; no shell expands its { }, ~ or $")
    if "[" in re.sub(r"\[!?+[^/][^]/]*\]", "", pattern):
        raise ValueError("the pattern has a [ that is never closed")
