"""A bounded cache that its owner holds, so that it goes with the snapshot and forms no cycle."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_REMEMBERED = 2048


def remembered(memory: dict[_Key, _Value], key: _Key, compute: Callable[[_Key], _Value]) -> _Value:
    value = memory.get(key)
    if value is None:
        if len(memory) >= _REMEMBERED:
            del memory[next(iter(memory))]
        value = memory[key] = compute(key)
    return value
