"""Sets held as the bits of an integer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_REMEMBERED = 2048


def bits(mask: int) -> Iterator[int]:
    """The positions of the set bits, lowest first."""
    digits = bin(mask)[:1:-1]
    position = digits.find("1")
    while position >= 0:
        yield position
        position = digits.find("1", position + 1)


def lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def union(masks: Iterable[int]) -> int:
    joined = 0
    for mask in masks:
        joined |= mask
    return joined


def remembered(memory: dict[_Key, _Value], key: _Key, compute: Callable[[_Key], _Value]) -> _Value:
    """A bounded cache that its owner holds, so that it goes with the snapshot and forms no cycle."""
    value = memory.get(key)
    if value is None:
        if len(memory) >= _REMEMBERED:
            del memory[next(iter(memory))]
        value = memory[key] = compute(key)
    return value
