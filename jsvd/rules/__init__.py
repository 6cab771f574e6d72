"""The built-in rules, one module each. A module is imported only by a policy that uses it."""

import importlib

from jsvd.policy.setup import Builder


def _builder(name: str) -> Builder:
    return lambda setup: importlib.import_module(f"{__name__}.{name.replace('-', '_')}").build(setup)


BUILTINS = {name: _builder(name) for name in ("bind", "can-run", "jsv", "pack", "rate-limit", "vaults")}
