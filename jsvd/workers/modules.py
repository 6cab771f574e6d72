"""Imports a site's modules in a Python worker.

A replacement worker must run the same code as the others, even if the files have changed. So the first
worker of a policy records the source of each module that it imports from the site's directories, and later
workers run those sources.
"""

import importlib.util
import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from jsvd.job.text import suggest
from jsvd.policy.policy import SiteCode

Sources = dict[str, tuple[str, bytes]]  # by module name: the file's path and content


class _Loader(SourceFileLoader):
    """Leaves no __pycache__ beside the policy, and so can never run a stale one."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        code = compile(self._source, self.path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(self._source).split("\n")
        linecache.cache[self.path] = (len(self._source), None, [f"{line}\n" for line in lines], self.path)
        return code


class SiteModules:
    """An import finder. The site's directories come last on the path, so installed packages win."""

    def __init__(self, sources: Sources, site_code: Iterable[SiteCode]) -> None:
        self.sources = sources
        self._directories: list[str] = []
        self._names: dict[str, str] = {}
        self._failures: dict[str, str] = {}
        for code in site_code:
            self._register(code)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def _register(self, code: SiteCode) -> None:
        path, name = os.path.normpath(code.path), code.path.stem
        if path in self._names:
            return
        if (directory := os.path.dirname(path)) not in self._directories:
            self._directories.append(directory)
            sys.path.append(directory)
        # Use the file's own name if it is free, so that the site's other modules import the same copy.
        taken = not name.isidentifier() or name in sys.modules or name in self._names.values()
        if taken or ((spec := importlib.util.find_spec(name)) and spec.origin != path):
            name = f"_jsvd_site_{len(self._names)}"
        self._names[path], self.sources[name] = name, (path, code.source)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            spec = PathFinder.find_spec(name, path)
            if not (spec and spec.origin and self._is_site_module(name, spec.origin)):
                return spec
            with open(spec.origin, "rb") as file:
                self.sources[name] = spec.origin, file.read()
        origin, source = self.sources[name]
        return importlib.util.spec_from_file_location(name, origin, loader=_Loader(name, origin, source))

    def _is_site_module(self, name: str, origin: str) -> bool:
        stems = (os.path.join(directory, *name.split(".")) for directory in self._directories)
        return any(origin in (f"{stem}.py", f"{stem}/__init__.py") for stem in stems)

    def function(self, code: SiteCode) -> object:
        """A rule's function, or a text that says why it cannot be used."""
        name, file = self._names[os.path.normpath(code.path)], code.path.name
        try:
            return self._failures.get(name) or _function(importlib.import_module(name), code)
        except BaseException as error:
            problem = self._failures[name] = f"{file} does not import: {self.describe(error)}."
            return problem

    def describe(self, error: BaseException) -> str:
        """The error, with the last line of the site's own code that led to it."""
        if isinstance(error, SyntaxError) and error.filename:
            return f"{type(error).__name__}: {error.msg}, at {error.filename}:{error.lineno}"
        files = {origin for origin, _ in self.sources.values()}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        location = f", at {frames[-1].filename}:{frames[-1].lineno} in {frames[-1].name}" if frames else ""
        return f"{type(error).__name__}: {error}".removesuffix(": ") + location


def _function(module: ModuleType, code: SiteCode) -> object:
    name = code.function or ""
    function = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        return f"{code.path.name} has no function {name}.{suggest(name, functions)}"
    kinds = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if inspect.isclass(function) or any(is_kind(function) for is_kind in kinds):
        return f"{name} must be a plain function: no class, async or yield."
    try:
        arguments = list(inspect.signature(function).bind(None, None).arguments)
    except (TypeError, ValueError):
        return f"{name} must take two arguments: def {name}(job, rule)."
    if arguments == ["rule", "job"]:
        return f"{name} has its arguments the wrong way round: def {name}(job, rule)."
    return function
