"""Read-only copies of the policy's data, so that a Python rule cannot change it for later jobs."""

from collections.abc import Mapping
from typing import Any, NoReturn

from jsvd.expression.rows import Row


class ReadOnlyDict(dict[Any, Any]):
    __slots__ = ()

    def _refuse(self, *args: object, **more: object) -> NoReturn:
        raise TypeError("the policy's tables are read-only: change a copy, made with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnlyDict, (dict(self),)


class ReadOnlyRow(ReadOnlyDict, Row):
    __slots__ = ()
    __reduce__ = Row.__reduce__


def read_only(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) in (tuple, list):
        return tuple(map(read_only, value))
    if isinstance(value, Row):
        return ReadOnlyRow({key: read_only(item) for key, item in value.items()}, value.columns)
    if isinstance(value, dict | Mapping):
        return ReadOnlyDict({key: read_only(item) for key, item in value.items()})
    return value
