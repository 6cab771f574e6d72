"""What the expressions of a policy may name, and what the compiler found that they depend on."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jsvd.expression.dependencies import Dependencies
from jsvd.expression.functions import FUNCTIONS, IN_MESSAGES
from jsvd.expression.kinds import kind_of
from jsvd.expression.operators import OPERATORS
from jsvd.expression.samples import Sample, Samples, of_kind
from jsvd.job.dialect import UNKNOWN_ENGINE, Dialect
from jsvd.job.job import Job
from jsvd.job.resources import Resources

Expression = Callable[[Job, Any], Any]  # the second argument is a jsvd.policy.context.RuleContext
UNKNOWN: Any = object()


class Code(NamedTuple):
    """A checked expression, as Python source over `job` and `rule`."""

    source: str
    kind: str
    value: Any = UNKNOWN  # where it is known at load
    optional: frozenset[str] = frozenset()  # the resources that make it absent when a job leaves them out
    examples: Samples | None = None  # where they say more than the kind does

    @property
    def samples(self) -> Samples:
        """An example of each sort of value that it can have: see `samples`."""
        if self.value is not UNKNOWN:
            return () if self.value is None else (Sample(self.value),)
        return of_kind(self.kind) if self.examples is None else self.examples


INVALID = Code("None", "any")
"""Stands in for an expression with an error. Its kind fits anywhere, so it causes no further errors."""


class Let(NamedTuple):
    code: Code
    dependencies: Dependencies


@dataclass
class Namespace:
    """The names that a policy's expressions may use, and the globals of the functions compiled from them."""

    resources: Resources
    data: Mapping[str, Any] = field(default_factory=dict)
    lookups: frozenset[str] = frozenset()
    dialect: Dialect = UNKNOWN_ENGINE
    visible_env: Collection[str] = ()
    lets: dict[str, Let] = field(default_factory=dict)
    has_item: bool = False
    each: object = None  # the rule's `each` as it is written, which gives `item` its kind
    # These two are filled in while compiling.
    found: Dependencies = field(default_factory=Dependencies)
    limits: set[str] = field(default_factory=set)  # resources compared by < or > and not tested by `is`
    _globals: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._globals |= {"__builtins__": {"tuple": tuple}, **OPERATORS}
        self._globals |= {f"f_{name}": function.call for name, function in FUNCTIONS.items()}
        self._globals |= {f"m_{name}": call for name, call in IN_MESSAGES.items()}

    def constant(self, value: object) -> str:
        """Source that stands for `value`, so that no text of a policy is ever pasted into code."""
        if value is None or isinstance(value, bool):
            return repr(value)
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def literal(self, value: object, kind: str | None = None) -> Code:
        """Code for a value that is known when the policy loads."""
        return Code(self.constant(value), kind or kind_of(value), value)

    @contextlib.contextmanager
    def recording(self, keep: bool = True) -> Iterator[Dependencies]:
        """What the code compiled in this block depends on. With `keep`, the enclosing block gets it too."""
        outer, self.found = self.found, Dependencies()
        try:
            yield self.found
        finally:
            self.found = outer.add(self.found) if keep else outer

    def function(self, code: Code) -> Expression:
        if code.value is not UNKNOWN:
            value = code.value
            return lambda job, rule: value
        compiled: Expression = eval(f"lambda job, rule: {code.source}", self._globals)
        return compiled
