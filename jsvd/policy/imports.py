"""Finds the site's own modules that its Python rules import, without running them."""

import ast
import contextlib
import importlib.machinery
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from jsvd.policy.files import Files
from jsvd.policy.policy import SiteCode


def imported_modules(codes: Sequence[SiteCode], files: Files) -> dict[str, tuple[str, bytes]]:
    """The path and content of each, by its name. Only an `import` statement is followed."""
    directories = list(dict.fromkeys(os.path.normpath(code.path.parent) for code in codes))
    elsewhere = [one for one in sys.path if os.path.abspath(one) not in directories]
    found: dict[str, tuple[str, bytes]] = {}
    waiting = [("", source) for source in dict.fromkeys(code.source for code in codes)]
    for package, source in waiting:  # it grows as modules are found
        for name in _imports(source, package):
            stems = (Path(directory, *name.split(".")) for directory in directories)
            paths = (path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py")))
            path = None if name in found else next(filter(files.is_file, paths), None)
            if path is None or _is_installed(name.partition(".")[0], elsewhere):
                continue
            with contextlib.suppress(OSError):  # the worker reports it, with the line that imports it
                found[name] = str(path), files.read(path)
                waiting.append((name if path.stem == "__init__" else name.rpartition(".")[0], found[name][1]))
    return found


def _is_installed(name: str, search_path: list[str]) -> bool:
    """An installed package wins over a site's file of the same name."""
    spec = importlib.machinery.PathFinder.find_spec(name, search_path)
    return name in sys.stdlib_module_names or bool(spec and spec.origin)


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Every name that may be a module: `from a.b import c` gives a, a.b and a.b.c."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # the worker reports it
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        above: list[str] = []
        if isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[:1] if node.level else []
            above.append(node.module or "")
        for alias in node.names:
            parts = [part for part in ".".join([*above, alias.name]).split(".") if part.isidentifier()]
            yield from (".".join(parts[: count + 1]) for count in range(len(parts)))
