"""How each kind of typed field is read from, and written to, a job's raw parameters."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jsvd.job.binding import read_binding
from jsvd.job.draft import READERS, Draft
from jsvd.job.errors import BadEdit, BadRequest, Unavailable
from jsvd.job.params import DATE_FORMAT, OPEN_RANGE, read_date
from jsvd.job.tables import as_text
from jsvd.job.values import Duration, engine_number

FIELDS: dict[str, "Field"] = {}


@dataclass(slots=True)
class Field:
    """An attribute of Job. Its value is worked out on first use, and kept until one of `params` changes."""

    kind: str  # text, number, bool, duration, time, list or table
    params: tuple[str, ...]
    read: Callable[[Draft], Any]
    write: Callable[[Draft, Any], None] | None = None
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        FIELDS[name] = self
        for param in self.params:
            READERS[param] = (*READERS.get(param, ()), name)

    def __get__(self, job: Any, owner: type) -> Any:
        if job is None:
            return self
        draft = job._draft
        try:
            value = draft.cache[self.name] = self.read(draft)
        except (ValueError, OverflowError, ZeroDivisionError):
            raise BadRequest(f"The job's {self.name} cannot be read.") from None
        return value


def computed(
    kind: str, read: Callable[[Draft], Any], *params: str, write: Callable[[Draft, Any], None] | None = None
) -> Any:
    return Field(kind, params, read, write)


def _simple(
    kind: str,
    param: str,
    parse: Callable[[str], Any],
    render: Callable[[Any], str] | None,
    unsent: Any = None,
) -> Any:
    def read(draft: Draft) -> Any:
        raw = draft.params.get(param)
        return unsent if raw is None else parse(raw)

    def write(draft: Draft, value: Any) -> None:
        assert render is not None
        draft.set_param(param, None if value is None else render(value))

    return Field(kind, (param,), read, write if render else None)


def _whole(value: Any) -> int:
    if type(value) is int:
        return value
    if (isinstance(value, str) and re.fullmatch("-?[0-9]+", value)) or (
        type(value) is float and value % 1 == 0
    ):
        return int(value)
    raise BadEdit(f"expected a whole number, not {value!r}")


def text(param: str, writable: bool = True, unsent: str | None = None) -> Any:
    return _simple("text", param, str, (lambda value: as_text(param, value)) if writable else None, unsent)


def number(param: str, writable: bool = True, unsent: int | None = None) -> Any:
    return _simple("number", param, int, (lambda value: str(_whole(value))) if writable else None, unsent)


def flag(param: str, yes: str = "y") -> Any:
    def render(value: Any) -> str:
        if value not in (True, False, "y", "n", "true", "false"):
            raise BadEdit(f"expected true or false, not {value!r}")
        return yes if value in (True, "y", "true") else "n"

    return _simple("bool", param, lambda raw: raw == yes, render, False)


def names(param: str) -> Any:
    def render(value: Any) -> str:
        if isinstance(value, str):
            return ",".join(name.strip() for name in value.split(",")) if " " in value else value
        if not isinstance(value, tuple | list) or any("," in as_text(param, name) for name in value):
            raise BadEdit(f"expected a list of names without commas, not {value!r}")
        return ",".join(as_text(param, name) for name in value)

    return _simple("list", param, lambda raw: tuple(filter(None, raw.split(","))), render, ())


def moment(param: str) -> Any:
    def render(value: Any) -> str:
        try:
            when = value if isinstance(value, datetime) else datetime.fromisoformat(value)
            return when.astimezone().strftime(DATE_FORMAT)
        except (TypeError, ValueError):
            raise BadEdit(f"expected a time such as 2027-03-02 18:00, not {value!r}") from None

    return _simple("time", param, read_date, render)


def interval(param: str) -> Any:
    def parse(raw: str) -> Duration:
        days, _, clock = raw.partition(":") if raw.count(":") == 3 else ("0", "", raw)
        return Duration(int(days) * 86400 + engine_number(clock))

    return _simple("duration", param, parse, None)


def read_account(draft: Draft) -> str | None:
    account = draft.params.get("A")
    return None if account == "sge" else account


def write_account(draft: Draft, value: Any) -> None:
    if value != read_account(draft):
        draft.set_param("A", None if value is None else as_text("account", value))


def read_groups(draft: Draft) -> tuple[str, ...]:
    if draft.groups is None:
        raise Unavailable(f"the groups of {draft.params.get('USER')} could not be looked up")
    primary = draft.params.get("GROUP", "")
    return (primary, *sorted({*draft.groups} - {primary}))


def read_args(draft: Draft) -> tuple[str, ...]:
    params = draft.params
    args = (
        params.get(f"CMDARG{index}", "") for index in range(min(int(params.get("CMDARGS", 0)), len(params)))
    )
    empty = "(null)" if params.get("CONTEXT") == "server" else ""
    return tuple("" if arg == empty else arg for arg in args)


def write_args(draft: Draft, value: Any) -> None:
    if not isinstance(value, tuple | list | None):
        raise BadEdit(f"args takes a list, not {value!r}")
    draft.set_args(tuple(as_text("args", arg) for arg in value or ()))


def read_interactive(draft: Draft) -> bool:
    return "QRSH_PORT" in draft.sent_env or draft.sent.get("CLIENT") in ("qrsh", "qlogin", "qsh")


def read_tasks(draft: Draft) -> int:
    get = draft.params.get
    return (int(get("t_max", 1)) - int(get("t_min", 1))) // int(get("t_step", 1)) + 1


def read_slots(draft: Draft) -> int:
    return int(draft.params.get("pe_min", 1)) if "pe_name" in draft.params else 1


def read_max_slots(draft: Draft) -> float:
    most = int(draft.params.get("pe_max", 1)) if "pe_name" in draft.params else 1
    return math.inf if most == OPEN_RANGE else most


def _write_range(draft: Draft, least: float, most: float) -> None:
    if "pe_name" not in draft.params and (least, most) == (1, 1):
        return
    if "pe_name" not in draft.params:
        raise BadEdit("a job without a parallel environment has one slot: set pe too")
    if not 1 <= least < OPEN_RANGE:
        raise BadEdit(f"a job cannot have {least} slots")
    draft.set_param("pe_min", str(least))
    draft.set_param("pe_max", str(min(most, OPEN_RANGE)))


def write_pe(draft: Draft, value: Any) -> None:
    least, most = read_slots(draft), read_max_slots(draft)
    draft.set_param("pe_name", None if value is None else as_text("pe", value))
    if "pe_name" in draft.params:
        _write_range(draft, least, most)
    elif "pe_name" in draft.sent or draft.params.get("pe_min") != "0":
        draft.set_param("pe_min", None)
        draft.set_param("pe_max", None)


def write_slots(draft: Draft, value: Any) -> None:
    """A job of a fixed size stays fixed; a range keeps its top unless that is too low."""
    least, most = _whole(value), read_max_slots(draft)
    _write_range(draft, least, least if most == read_slots(draft) else max(least, most))


def write_max_slots(draft: Draft, value: Any) -> None:
    most = math.inf if value in (math.inf, "INFINITY") else _whole(value)
    _write_range(draft, min(read_slots(draft), most), most)


def write_binding(draft: Draft, value: Any) -> None:
    if value != read_binding(draft.params):
        draft.set_binding(None if value is None else as_text("binding", value))
