"""Samples of what functions and list operators give, and of a job's requests: see `samples`."""

import itertools
from typing import Any

from jsvd.expression import kinds, samples
from jsvd.expression.budget import Budget
from jsvd.expression.functions import FUNCTIONS
from jsvd.expression.operators import as_text
from jsvd.expression.samples import Samples
from jsvd.job.resources import Resources


def result_samples(name: str, arguments: list[Samples], strict: bool) -> Samples:
    """Raises Mismatch if the function cannot take some value of its arguments."""
    function = FUNCTIONS[name]
    if function.reads:  # there is no job to try it on, and it takes one text
        samples.tried(as_text, *arguments)
        return samples.of_kind(function.gives)

    def call(*values: Any) -> Any:
        leading = [Budget()] * function.costly + [1.8e9] * bool(function.clock)
        return function.call(*leading, *values, **({"strict": strict} if function.orders else {}))

    if function.orders and len(arguments) > 1:  # min and max give one of their arguments
        for pair in itertools.combinations(arguments, 2):
            samples.tried(call, *pair)
        return samples.distinct(*arguments)
    results, items = samples.tried(call, *arguments), samples.items(arguments[0])
    if name in ("min", "max", "first"):
        return items
    if name in ("sorted", "unique", "values"):
        return samples.bag(samples.values(arguments[0]) if name == "values" else items)
    if name == "sum":
        return results + tuple(item for item in items if item.value is samples.OPEN)
    return results if function.gives == "like" else samples.of_kind(function.gives)


def with_lists(results: Samples, operands: Samples) -> Samples:
    """The results of joining or slicing, where a list may hold any item of the operands."""
    others = tuple(sample for sample in results if not isinstance(sample.value, tuple))
    lists = tuple(sample for sample in operands if isinstance(sample.value, tuple))
    return others + samples.bag(samples.items(lists)) if lists else others


def request_samples(resources: Resources) -> Samples:
    """The samples of `l` and `soft`."""
    table = {name: samples.OF_KIND[kinds.OF_RESOURCE[kind]] for name, kind in resources.types.items()}
    table |= {shortcut: table[name] for shortcut, name in resources.shortcuts.items()}
    return samples.of([samples.Requests(table)])
