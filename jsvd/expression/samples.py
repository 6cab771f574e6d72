"""Finds at load every operation that could meet a value of the wrong kind, by trying it out.

A kind, such as `size`, cannot describe `l.h_rt or 0`, or an entry of a [data] table that is chosen by the
job. So each Code also has *samples*: an example of every sort of value that it can have. The checker calls
the real operator or function on each combination of samples, and a Mismatch becomes a warning. The checker
therefore has no rules of its own that could disagree with what runs.

Absent values are left out, since everything takes them. A lookup's content is not known at load: its sample
is OPEN, which is never tried.
"""

import itertools
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from jsvd.expression.errors import Mismatch
from jsvd.expression.meaning import meanings
from jsvd.expression.operators import attribute
from jsvd.job.values import Duration, Size

OPEN: Any = object()
TEXT = "from the job"
"""Any text at all. It is told by its identity."""


class _Bag(tuple[Any, ...]):
    """A list of any length, whose items are like these."""


class _AnyKeys(dict[str, Any]):
    """A table with any keys, whose values are like these."""

    @classmethod
    def of(cls, values: Iterable[Any]) -> "_AnyKeys":
        return cls((str(number), value) for number, value in enumerate(values))


class Requests(dict[str, Any]):
    """`l` or `soft`: these declared resources, and any others as text."""


class ClusterPart:
    """An object of the snapshot, of which only the class is known."""

    def __init__(self, model: type) -> None:
        self.model = model


class Sample(NamedTuple):
    value: Any
    # An item of a table is there only for some keys. So in `l[item] > data.most[item]`, h_rt is tried with
    # the limit on h_rt, and not with the others. `chooser` is the source of the key.
    chooser: str = ""
    keys: frozenset[str] = frozenset()


Samples = tuple[Sample, ...]
OF_KIND: dict[str, Any] = {
    "text": TEXT,
    "number": 2,
    "bool": True,
    "size": Size("2G"),
    "duration": Duration("2h"),
    "time": datetime(2027, 3, 2, tzinfo=UTC),
    "list:text": _Bag([TEXT]),
    "table:text": _AnyKeys.of([TEXT]),
}


def of(values: Iterable[Any]) -> Samples:
    return distinct(Sample(value) for value in values)


def of_kind(kind: str) -> Samples:
    return (Sample(OF_KIND.get(kind, OPEN)),)


def distinct(*groups: Iterable[Sample]) -> Samples:
    found = {(id(s.value), s.chooser, s.keys): s for s in itertools.chain(*groups) if s.value is not None}
    return tuple(found.values())


def bag(samples: Iterable[Sample]) -> Samples:
    return (Sample(_Bag(sample.value for sample in of(sample.value for sample in samples))),)


def items(samples: Samples) -> Samples:
    """What a loop over one of these can give."""
    return _spread(samples, _items)


def _items(value: Any) -> Iterable[Any]:
    return (
        [TEXT] if isinstance(value, _AnyKeys | Requests) else value if isinstance(value, tuple | dict) else ()
    )


def values(samples: Samples) -> Samples:
    return _spread(samples, lambda value: value.values() if isinstance(value, dict) else ())


def _spread(samples: Samples, parts: Callable[[Any], Iterable[Any]]) -> Samples:
    return distinct(
        sample._replace(value=part)
        for sample in samples
        for part in ([OPEN] if sample.value is OPEN else parts(sample.value))
    )


def indexed(owners: Samples, keys: Samples, chooser: str, position: object) -> Samples:
    """What `owner[key]` can give. `position` is the key, if that is known at load."""
    names = {key.value for key in keys if isinstance(key.value, str) and key.value is not TEXT}
    are_known = all(isinstance(key.value, str) and key.value is not TEXT for key in keys)
    found: list[Sample] = []
    for owner in owners:
        value = owner.value
        if isinstance(value, dict) and not isinstance(value, _AnyKeys):
            chosen = [name for name in value if name in names or not are_known]
            found += [Sample(value[name], chooser, frozenset([name])) for name in chosen]
            if isinstance(value, Requests) and (others := frozenset(names - value.keys())):
                found.append(Sample(TEXT, chooser, others))
        elif type(value) is tuple and type(position) is int:
            found += [owner._replace(value=item) for item in value[position:][:1]]
        elif isinstance(value, str):
            found.append(Sample(TEXT))
        else:
            found += (values if isinstance(value, dict) else items)((owner,))
    return distinct(found)


def named(owners: Samples, name: str) -> Samples:
    """What `owner.name` can give. Raises Mismatch if an owner has no such part."""

    def parts(owner: Any) -> Iterable[Any]:
        if isinstance(owner, ClusterPart):
            return _cluster_attribute(owner.model, name)
        if isinstance(owner, _AnyKeys):
            return owner.values()
        return [owner.get(name, TEXT) if isinstance(owner, Requests) else attribute(owner, name)]

    return _spread(owners, parts)


def _cluster_attribute(model: type, name: str) -> list[Any]:
    member = getattr(model, name, None)
    getter = getattr(member, "fget", None) or getattr(member, "func", None)
    try:
        hints = typing.get_type_hints(getter or model)
    except NameError:
        return [OPEN]
    if hint := hints.get("return" if getter else name):
        return _of_type(hint)
    if hasattr(model, "__dataclass_fields__") or hasattr(model, "_fields") or callable(member):
        raise Mismatch(f"this part of the cluster has no part named {name}")
    return [OPEN]


def _of_type(hint: Any) -> list[Any]:
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return [value for choice in inner for value in _of_type(choice)]
    if origin in (tuple, list, frozenset, set) and inner:
        return [_Bag(value for choice in inner if choice is not ... for value in _of_type(choice))]
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return [_AnyKeys.of(_of_type(inner[1]) if inner else [OPEN])]
    if isinstance(origin, type) and origin.__module__.startswith("jsvd.cluster"):
        return [ClusterPart(origin)]
    return [{str: TEXT, int: 2, float: 2, bool: True, type(None): None}.get(origin, OPEN)]


def has_job_text(*groups: Samples) -> bool:
    """Whether one of the values, or an item of one, can be any text."""
    return any(s.value is TEXT for samples in groups for s in (*samples, *items(samples)))


def sorts(samples: Samples) -> set[type]:
    """The types among the samples. Every plain number is a float, and OPEN is an `object`."""
    return {float if type(s.value) in (int, bool) else type(s.value) for s in samples}


def tried(call: Callable[..., Any], *groups: Samples) -> Samples:
    """What `call` gives for each combination of samples. Raises Mismatch if it does for any."""
    results = []
    for combination in itertools.product(*map(_examples, groups)):
        chosen = next((sample for sample in combination if sample.chooser), Sample(None))
        related = [sample.keys for sample in combination if sample.chooser == chosen.chooser]
        keys = frozenset.intersection(*related) if related else frozenset()
        if chosen.chooser and not keys:
            continue
        arguments = [sample.value for sample in combination]
        try:
            result = OPEN if any(value is OPEN for value in arguments) else call(*arguments)
        except (ValueError, ArithmeticError):  # a matter of this value, and not of its kind
            continue
        results.append(Sample(TEXT if isinstance(result, str) else result, chosen.chooser, keys))
    return tuple(_one_of_each(results))


def warning(error: Mismatch) -> str:
    """What to say of a Mismatch that a sample caused."""
    problem = str(error).replace(f"the text {TEXT!r}", "the job's own text")
    return f"this can fail for some jobs, as when {problem}."


def _sort(value: Any) -> object:
    """Values of one sort are taken, or refused, by the same operations."""
    if isinstance(value, str):
        readings = meanings(value)
        amounts = {float(reading) for reading in readings.values() if isinstance(reading, float)}
        return value is TEXT, tuple(readings), len(amounts)
    return value.model if isinstance(value, ClusterPart) else type(value)


def _one_of_each(samples: Iterable[Sample]) -> Iterator[Sample]:
    groups: dict[object, list[Sample]] = {}
    for sample in samples:
        if sample.value is not None:
            groups.setdefault((_sort(sample.value), sample.chooser), []).append(sample)
    for group in groups.values():
        yield group[0]._replace(keys=frozenset().union(*(sample.keys for sample in group)))


def _examples(samples: Samples) -> list[Sample]:
    """A few values that stand for all the samples. A list stands as each pair of the sorts in it."""
    lists = tuple(sample for sample in samples if isinstance(sample.value, tuple))
    others = _one_of_each(sample for sample in samples if not isinstance(sample.value, tuple))
    examples = [sample._replace(value=_small(sample.value)) for sample in others]
    if lists:
        inside = [
            _small(s.value) for s in _one_of_each(of(s.value for s in items(lists))) if s.value is not OPEN
        ]
        examples += map(Sample, [(), *itertools.combinations_with_replacement(inside, 2)])
    return examples


def _small(value: Any) -> Any:
    """A value of the same sort that is quick to try, and is not zero."""
    if isinstance(value, tuple):
        return ()
    if isinstance(value, dict):
        return {TEXT: 2}
    if isinstance(value, Size | Duration):
        return value or type(value)(2)
    return (value or 2) if isinstance(value, int | float) else value
