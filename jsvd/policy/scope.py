"""What the expressions of a policy may name, and what they turned out to need."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jsvd.job.dialect import (
    UNKNOWN_ENGINE,
    Dialect,
)
from jsvd.job.job import Job
from jsvd.job.resources import Resources
from jsvd.policy.functions import FUNCTIONS
from jsvd.policy.operators import OPERATORS
from jsvd.policy.rule import Rule

Expression = Callable[[Job, Rule], Any]
UNKNOWN: Any = object()
_NAMED = re.compile(r"\b(?:job\.|rule\.|f_)([a-z]\w*)")
_LET = re.compile(r"\brule\._let\((\w+)\)")


class Code(NamedTuple):
    """A checked expression, as Python source over `job` and `rule`."""

    source: str
    kind: str
    value: Any = UNKNOWN  # where it is known at load
    optional: frozenset[str] = frozenset()  # the resources that make it absent when a job leaves them out


class Let(NamedTuple):
    code: Code
    per_item: bool
    reads: frozenset[str]


@dataclass
class Scope:
    resources: Resources
    data: Mapping[str, Any] = field(default_factory=dict)
    lookups: frozenset[str] = frozenset()
    dialect: Dialect = UNKNOWN_ENGINE
    lets: dict[str, Let] = field(default_factory=dict)
    has_item: bool = False
    # Filled in while compiling: `groups`, `cluster`, `item`, `lookup.NAME`, `let.NAME`, `env.NAME`, `env.*`.
    needs: set[str] = field(default_factory=set)
    limits: set[str] = field(default_factory=set)  # resources compared by < or > and not tested by `is`
    named: set[tuple[str, str]] = field(default_factory=set)  # ("resource", "queue" or "pe"; its name)
    reads: set[str] = field(default_factory=set)  # of every function made
    _globals: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._globals |= {"__builtins__": {"tuple": tuple, "slice": slice}, **OPERATORS}
        self._globals |= {f"f_{name}": function.call for name, function in FUNCTIONS.items()}

    def constant(self, value: object) -> str:
        """Source that stands for `value`, so that no text of a policy is ever pasted into code."""
        if value is None or isinstance(value, bool):
            return repr(value)
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def read_by(self, code: Code) -> frozenset[str]:
        """The fields, the functions and the `now` that it names, itself or through a let."""
        lets = (self.lets[self._globals[constant]] for constant in _LET.findall(code.source))
        return frozenset(_NAMED.findall(code.source)).union(*(let.reads for let in lets))

    def function(self, code: Code) -> Expression:
        compiled = self._compiled(code)
        reads = vars(compiled)["reads"] = self.read_by(code)
        self.reads |= reads
        return compiled

    def let(self, name: str, code: Code, per_item: bool) -> Expression:
        """Name a value. What it reads counts only for the rules that read it."""
        self.lets[name] = Let(code, per_item, self.read_by(code))
        return self._compiled(code)

    def _compiled(self, code: Code) -> Expression:
        if code.value is not UNKNOWN:
            value = code.value
            return lambda job, rule: value
        compiled: Expression = eval(f"lambda job, rule: {code.source}", self._globals)
        return compiled


def reads_of(expression: Expression) -> frozenset[str]:
    """`Scope.read_by` for a function that a scope made."""
    reads: frozenset[str] = vars(expression)["reads"]
    return reads
