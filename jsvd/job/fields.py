"""How each kind of typed field is read from, and written to, a job's raw parameters."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from jsvd.job.binding import read_binding
from jsvd.job.draft import READERS, Draft
from jsvd.job.errors import BadEdit, BadRequest, Unavailable
from jsvd.job.params import (
    COUNT,
    DATE,
    DATE_FORMAT,
    FLAG,
    FORMS,
    NAMES,
    OPEN_RANGE,
    POSITIVE,
    Form,
    read_date,
)
from jsvd.job.tables import Requests, as_text
from jsvd.job.values import Duration, engine_number

FIELDS: dict[str, "Field"] = {}


Kind = Literal["text", "number", "bool", "duration", "time", "list", "table"]


class About(TypedDict, total=False):
    """The optional parts of a Field, which says what each means."""

    label: str
    option: str
    qalter: str
    form: Form
    per_job: str
    in_accounting: bool


@dataclass(slots=True)
class Field:
    """An attribute of Job, with all that jsvd knows about it.

    Its value is worked out on first use, and kept until one of `params` changes.
    """

    kind: Kind
    params: tuple[str, ...]
    read: Callable[[Draft], Any]
    write: Callable[[Draft, Any], None] | None = None
    label: str = ""
    """What `jsvd why` calls it. In a table's label, {} stands for the item."""
    option: str = ""
    """The qsub option that sets it."""
    qalter: str = ""
    """The words that jsv_allowed_mod must all have for qalter to change it."""
    form: Form | None = None
    """The values that the engine takes for its first parameter."""
    per_job: str = ""
    """Where otherwise identical jobs often differ in this field: a pattern for its parameters."""
    in_accounting: bool = False
    """Accounting files record it."""
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        FIELDS[name] = self
        if self.form:
            FORMS[self.params[0]] = self.form
        for param in self.params if self.kind != "table" else ():  # a table is a live view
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
    kind: Kind,
    read: Callable[[Draft], Any],
    *params: str,
    write: Callable[[Draft, Any], None] | None = None,
    **about: Unpack[About],
) -> Any:
    return Field(kind, params, read, write, **about)


def _simple(
    kind: Kind,
    param: str,
    parse: Callable[[str], Any],
    render: Callable[[Any], str] | None,
    unsent: Any,
    about: About,
) -> Any:
    """A field with one parameter. Its option and its qalter word are named as that is, unless given."""

    def read(draft: Draft) -> Any:
        raw = draft.params.get(param)
        return unsent if raw is None else parse(raw)

    def write(draft: Draft, value: Any) -> None:
        assert render is not None
        draft.set_param(param, None if value is None else render(value))

    defaults: About = {"option": f"-{param}", "qalter": param}
    return Field(kind, (param,), read, write if render else None, **(defaults | about))


def _whole(value: Any) -> int:
    if type(value) is int:
        return value
    if (isinstance(value, str) and re.fullmatch("-?[0-9]+", value)) or (
        type(value) is float and value % 1 == 0
    ):
        return int(value)
    raise BadEdit(f"expected a whole number, not {value!r}")


def text(param: str, writable: bool = True, unsent: str | None = None, **about: Unpack[About]) -> Any:
    render = (lambda value: as_text(param, value)) if writable else None
    return _simple("text", param, str, render, unsent, about)


def number(param: str, writable: bool = True, unsent: int | None = None, **about: Unpack[About]) -> Any:
    about.setdefault("form", COUNT)
    return _simple(
        "number", param, int, (lambda value: str(_whole(value))) if writable else None, unsent, about
    )


def identity(kind: Literal["text", "number"], param: str, unsent: str | None, **about: Unpack[About]) -> Any:
    """Something that the engine says about the job, and that no option or rule can change."""
    about = about | {"option": "", "qalter": "", "in_accounting": True}
    return _simple(kind, param, str if kind == "text" else int, None, unsent, about)


def flag(param: str, yes: str = "y", **about: Unpack[About]) -> Any:
    about.setdefault("form", FLAG)

    def render(value: Any) -> str:
        if value not in (True, False, "y", "n", "true", "false"):
            raise BadEdit(f"expected true or false, not {value!r}")
        return yes if value in (True, "y", "true") else "n"

    return _simple("bool", param, lambda raw: raw == yes, render, False, about)


def names(param: str, **about: Unpack[About]) -> Any:
    about.setdefault("form", NAMES)

    def render(value: Any) -> str:
        if isinstance(value, str):
            return ",".join(name.strip() for name in value.split(",")) if " " in value else value
        if not isinstance(value, tuple | list) or any("," in as_text(param, name) for name in value):
            raise BadEdit(f"expected a list of names without commas, not {value!r}")
        return ",".join(as_text(param, name) for name in value)

    return _simple("list", param, lambda raw: tuple(filter(None, raw.split(","))), render, (), about)


def moment(param: str, **about: Unpack[About]) -> Any:
    def render(value: Any) -> str:
        try:
            when = value if isinstance(value, datetime) else datetime.fromisoformat(value)
            return when.astimezone().strftime(DATE_FORMAT)
        except (TypeError, ValueError):
            raise BadEdit(f"expected a time such as 2027-03-02 18:00, not {value!r}") from None

    return _simple("time", param, read_date, render, None, about | {"form": DATE})


def interval(param: str, **about: Unpack[About]) -> Any:
    def parse(raw: str) -> Duration:
        days, _, clock = raw.partition(":") if raw.count(":") == 3 else ("0", "", raw)
        return Duration(int(days) * 86400 + engine_number(clock))

    return _simple("duration", param, parse, None, None, about)


def requests(param: str, label: str) -> Any:
    return computed(
        "table",
        lambda draft: Requests(draft, param),
        param,
        form=NAMES,
        label=label,
        qalter=param,
        in_accounting=True,
    )


def parallel(
    kind: Kind, read: Callable[[Draft], Any], write: Callable[[Draft, Any], None], **about: Unpack[About]
) -> Any:
    """One of the parts of `-pe`."""
    about = about | {"option": "-pe", "qalter": "pe_name pe_min", "in_accounting": True}
    return Field(kind, ("pe_name", "pe_min", "pe_max"), read, write, **about)


def task_number(param: str) -> Any:
    return number(param, False, 1, form=POSITIVE, option="-t", qalter="", in_accounting=True)


def read_command(draft: Draft) -> str | None:
    command = draft.params.get("CMDNAME")
    return None if command == "NONE" else command


def read_pe(draft: Draft) -> str | None:
    return draft.params.get("pe_name")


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


def plain_options() -> dict[str, Kind]:
    """The qsub options that set the parameter of the same name, with the kind of each one's field."""
    fields = (field for field in FIELDS.values() if field.params)
    return {field.params[0]: field.kind for field in fields if field.option == f"-{field.params[0]}"}
