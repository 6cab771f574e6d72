"""The built-in rules. Each module or package here is one, named after it, with a `build` function.

A module is imported only when a policy uses its rule.
"""

import importlib
import pkgutil

from jsvd.policy.setup import Builder


def _builder(name: str) -> Builder:
    return lambda setup: importlib.import_module(f"{__name__}.{name}").build(setup)


BUILTINS = {module.name.replace("_", "-"): _builder(module.name) for module in pkgutil.iter_modules(__path__)}
