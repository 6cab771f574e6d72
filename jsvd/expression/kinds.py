"""The kinds of value that the checker tells apart, and which of them go together.

A kind is `text`, `number`, `bool`, `size`, `duration`, `time`, `list`, `table`, `none`, or `any` where it
is known only at run time. `list:text` and `table:text` also give the kind of the items.
"""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

from jsvd.expression.meaning import as_time
from jsvd.expression.windows import Window
from jsvd.job.values import Duration, Size

OF_RESOURCE = {
    "int": "number",
    "double": "number",
    "memory": "size",
    "time": "duration",
    "bool": "bool",
    "string": "text",
}
Reader = Callable[[Any], Any]
# How a literal is read where it stands beside a value of these kinds.
READERS: dict[str, Reader] = {"size": Size, "duration": Duration, "time": as_time, "window": Window}
OPEN = ("any", "none")  # these pass every check
AMOUNTS = ("number", "size", "duration")
_BY_CLASS: dict[type, str] = {
    type(None): "none",
    str: "text",
    bool: "bool",
    int: "number",
    float: "number",
    Size: "size",
    Duration: "duration",
    datetime: "time",
    tuple: "list",
    Window: "window",
}


def kind_of(value: object) -> str:
    return "table" if isinstance(value, dict) else _BY_CLASS.get(type(value), "any")


def base(kind: str) -> str:
    return kind.partition(":")[0]


def item_kind(kind: str) -> str:
    return kind.partition(":")[2] or "any"


def noun(kind: str) -> str:
    return {"text": "text", "bool": "true or false", "none": "None"}.get(base(kind), f"a {base(kind)}")


def comparable(left: str, right: str) -> bool:
    kinds = {base(left), base(right)}
    are_numeric = "number" in kinds and kinds <= {*AMOUNTS, "bool"}
    return len(kinds) == 1 or are_numeric or not kinds.isdisjoint(OPEN)


def fits(kind: str, wanted: str) -> bool:
    """Whether a function that wants one kind of argument takes another."""
    allowed = {
        "amount": AMOUNTS,
        "key": ("text", "bool", *AMOUNTS),
        "texts": ("text", "list", "table"),
        "list": ("list", "table"),
        "size": ("size", "text", "number"),
        "duration": ("duration", "text", "number"),
        "time": ("time", "text"),
        "window": ("window", "text", "list"),
    }
    return wanted == "any" or kind in OPEN or base(kind) in allowed.get(wanted, (wanted,))


def either(kinds: list[str]) -> str:
    """The kind of a value that is one of several."""
    known = set(kinds) - {"none"}
    return known.pop() if len(known) == 1 else "any"


def result(operator: str, left: str, right: str) -> str | None:
    """The kind that arithmetic gives, or None if it makes no sense."""
    left, right = ("number" if kind == "bool" else base(kind) for kind in (left, right))
    if left in OPEN or right in OPEN:
        return "any"
    if operator in ("Add", "Sub"):
        if left == "time" or right == "time":
            if left == right:
                return "duration" if operator == "Sub" else None
            other = right if left == "time" else left if operator == "Add" else ""
            return "time" if other in ("duration", "number") else None
        if left == right and (left in AMOUNTS or (operator == "Add" and left in ("text", "list"))):
            return left
    if left not in AMOUNTS or right not in AMOUNTS:
        return None
    if right == "number":
        return left
    if left == "number":
        return right if operator in ("Add", "Sub", "Mult") else None
    return {"Div": "number", "FloorDiv": "number", "Mod": left}.get(operator) if left == right else None


def freeze(value: Any) -> Any:
    """A site's data as expressions want it: lists as tuples, and dates as local times."""
    if isinstance(value, Mapping):
        return {key: freeze(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(freeze, value))
    return as_time(value) if isinstance(value, date) else value
