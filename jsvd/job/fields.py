"""The kinds of field that a Job has: how each is read from a job's raw parameters, and written to them.

`jsvd.job.job` declares each field by calling one of the functions here, such as `text` or `flag`. They take
the name of the engine's parameter, then the field's label, and as keywords any other attribute of Field.
They are annotated as returning Any, so that the declaration can give the type of the field's value.
"""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from jsvd.job import params as p
from jsvd.job import queues
from jsvd.job.binding import IN_BINDING_TEXT, bound_cores, read_binding
from jsvd.job.draft import READERS, Draft
from jsvd.job.errors import BadEdit, BadRequest, Unavailable
from jsvd.job.params import OPEN_RANGE, Form
from jsvd.job.paths import within_directory
from jsvd.job.tables import RequestTable, as_text
from jsvd.job.values import Duration, engine_number

FIELDS: dict[str, "Field"] = {}

Kind = Literal["text", "number", "bool", "duration", "time", "list", "table"]
Reader = Callable[[Draft], Any]
_Writer = Callable[[Draft, Any], None]
Parse = Callable[[str], Any]
_Render = Callable[[Any], str] | None  # None for a read-only field


@dataclass(slots=True)
class Field:
    """An attribute of Job, with all that jsvd knows about it.

    The value is computed on first use and stored in the Job's `__dict__`. Python looks there before it calls
    `__get__`, so later reads cost nothing. The Draft drops the value when one of `params` changes.
    """

    kind: Kind
    params: tuple[str, ...]
    """The engine's parameters that it is read from. For a family such as CMDARG0, their first six letters."""
    read: Reader
    write: _Writer | None = None
    """None for a read-only field, and for a table, which is changed one item at a time."""
    label: str = ""
    """What `jsvd why` calls it. In a table's label, {} stands for the item."""
    option: str = ""
    """The qsub option that sets it."""
    qalter: str = ""
    """The words that jsv_allowed_mod must all have for qalter to change it."""
    form: Form | None = None
    """The values that the engine takes for its first parameter."""
    per_job: str = ""
    """Set if otherwise identical jobs often differ in this field: a regular expression for its parameters."""
    in_accounting: bool = False
    """Accounting files record it."""
    also_reads: tuple[str, ...] = ()
    """Parameters that belong to other fields or scopes, and that its value depends on."""
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        FIELDS[name] = self
        if self.form:
            p.FORMS[self.params[0]] = self.form
        for param in self.params + self.also_reads if self.kind != "table" else ():  # a table is a live view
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


def computed(kind: Kind, read: Reader, *params: str, **about: Any) -> Any:
    """A read-only field, or a table, whose value `read` computes."""
    return Field(kind, params, read, **about)


def _single(kind: Kind, param: str, parse: Parse, render: _Render, default: Any = None, **about: Any) -> Any:
    """A field with one parameter. Unless given, its qsub option and its qalter word have the same name."""

    def read(draft: Draft) -> Any:
        raw = draft.params.get(param)
        return default if raw is None else parse(raw)

    def write(draft: Draft, value: Any) -> None:
        assert render is not None
        draft.set_param(param, None if value is None else render(value))

    about = {"option": f"-{param}", "qalter": param} | about
    return Field(kind, (param,), read, write if render else None, **about)


def _whole(value: Any) -> int:
    if type(value) is int:
        return value
    is_digits = isinstance(value, str) and re.fullmatch("-?[0-9]+", value)
    if is_digits or (type(value) is float and value % 1 == 0):
        return int(value)
    raise BadEdit(f"expected a whole number, not {value!r}")


def text(param: str, label: str = "", writable: bool = True, **about: Any) -> Any:
    render = (lambda value: as_text(param, value)) if writable else None
    return _single("text", param, str, render, label=label, **about)


def number(param: str, label: str = "", form: Form = p.COUNT, **about: Any) -> Any:
    return _single("number", param, int, lambda value: str(_whole(value)), label=label, form=form, **about)


def identity(kind: Literal["text", "number"], param: str, **about: Any) -> Any:
    """Something that the engine says about the job, and that no option or rule can change."""
    parse: Parse = str if kind == "text" else int
    return _single(kind, param, parse, None, option="", qalter="", in_accounting=True, **about)


def flag(param: str, label: str = "", yes: str = "y", form: Form = p.FLAG, **about: Any) -> Any:
    def render(value: Any) -> str:
        if value not in (True, False, "y", "n", "true", "false"):
            raise BadEdit(f"expected true or false, not {value!r}")
        return yes if value in (True, "y", "true") else "n"

    return _single("bool", param, lambda raw: raw == yes, render, False, label=label, form=form, **about)


def join_names(param: str, value: Any) -> str:
    if isinstance(value, str):
        return ",".join(name.strip() for name in value.split(",")) if " " in value else value
    if not isinstance(value, (tuple, list)) or any("," in as_text(param, name) for name in value):
        raise BadEdit(f"expected a list of names without commas, not {value!r}")
    return ",".join(as_text(param, name) for name in value)


def names(param: str, label: str = "", form: Form = p.NAMES, **about: Any) -> Any:
    render = functools.partial(join_names, param)
    return _single("list", param, queues.split_commas, render, (), label=label, form=form, **about)


def queue_list(
    param: str, read: Reader, store: Callable[[Draft, str | None], None], label: str, **about: Any
) -> Any:
    """`-q` or `-masterq`. On Open Cluster Scheduler, either can move to or from the slave scope."""

    def write(draft: Draft, value: Any) -> None:
        store(draft, None if value is None else join_names(param, value))

    about.setdefault("option", f"-{param}")
    about |= {"qalter": param, "form": p.NAMES, "in_accounting": True}
    return Field("list", (param,), read, write, label, also_reads=("masterq", "slave_q_hard"), **about)


def paths(param: str, label: str, **about: Any) -> Any:
    def read(draft: Draft) -> str | None:
        raw = draft.params.get(param)
        return raw and raw.removeprefix(":")

    def write(draft: Draft, value: Any) -> None:
        if value != read(draft):
            # Only a rule that has read `cwd` can have made the path from it. Otherwise it must not matter,
            # since the reply may be reused for a job in another directory.
            directory = str(draft.cache.get("cwd") or "")
            draft.set_param(
                param, None if value is None else within_directory(as_text(param, value), directory)
            )

    return Field("text", (param,), read, write, label, f"-{param}", param, p.PATHS, **about)


def time(param: str, label: str) -> Any:
    def render(value: Any) -> str:
        try:
            when = value if isinstance(value, datetime) else datetime.fromisoformat(value)
            return when.astimezone().strftime(p.DATE_FORMAT)
        except (TypeError, ValueError):
            raise BadEdit(f"expected a time such as 2027-03-02 18:00, not {value!r}") from None

    return _single("time", param, p.read_date, render, label=label, form=p.DATE)


def duration(param: str, **about: Any) -> Any:
    def parse(raw: str) -> Duration:
        days, _, clock = raw.partition(":") if raw.count(":") == 3 else ("0", "", raw)
        return Duration(int(days) * 86400 + engine_number(clock))

    return _single("duration", param, parse, None, **about)


def requests(param: str, label: str) -> Any:
    return table(lambda draft: RequestTable(draft, param), label, param, form=p.REQUESTS, in_accounting=True)


def table(view: Reader, label: str, *params: str, **about: Any) -> Any:
    """A field that is a live view of the draft. Unless given, its qalter word is its parameter's name."""
    about.setdefault("qalter", " ".join(params))
    return Field("table", params, view, label=label, **about)


def parallel(read: Reader, write: _Writer, label: str, kind: Kind = "number", **about: Any) -> Any:
    """One of the parts of `-pe`."""
    about |= {"option": "-pe", "qalter": "pe_name pe_min", "in_accounting": True}
    return Field(kind, ("pe_name", "pe_min", "pe_max"), read, write, label, **about)


def task_number(param: str) -> Any:
    """One of the parts of `-t`."""
    return _single("number", param, int, None, 1, form=p.POSITIVE, option="-t", qalter="", in_accounting=True)


def task_count(label: str, **about: Any) -> Any:
    return Field("number", ("t_min", "t_max", "t_step"), _read_tasks, label=label, **about)


def arguments(label: str, **about: Any) -> Any:
    return Field("list", ("CMDARG",), _read_args, _write_args, label, **about)


def account(label: str, **about: Any) -> Any:
    return Field("text", ("A",), _read_account, _write_account, label, option="-A", qalter="A", **about)


def binding(label: str, **about: Any) -> Any:
    params = ("bindin", *IN_BINDING_TEXT)  # "bindin" is the family binding_*
    return Field("text", params, lambda draft: read_binding(draft.params), _write_binding, label, **about)


def core_count(**about: Any) -> Any:
    def read(draft: Draft) -> int | None:
        return bound_cores(draft.params, read_slots(draft))

    return Field("number", (), read, also_reads=("bindin", *IN_BINDING_TEXT, "pe_name", "pe_min"), **about)


def read_command(draft: Draft) -> str | None:
    command = draft.params.get("CMDNAME")
    return None if command == "NONE" else command


def read_pe(draft: Draft) -> str | None:
    return draft.params.get("pe_name")


def _read_account(draft: Draft) -> str | None:
    account = draft.params.get("A")
    return None if account == "sge" else account


def _write_account(draft: Draft, value: Any) -> None:
    if value != _read_account(draft):
        draft.set_param("A", None if value is None else as_text("account", value))


def read_groups(draft: Draft) -> tuple[str, ...]:
    if draft.groups is None:
        raise Unavailable(f"the groups of {draft.params.get('USER')} could not be looked up")
    primary = draft.params.get("GROUP", "")
    return (primary, *sorted({*draft.groups} - {primary}))


def _read_args(draft: Draft) -> tuple[str, ...]:
    params = draft.params
    count = min(int(params.get("CMDARGS", 0)), len(params))  # a false count must not cause a long loop
    args = (params.get(f"CMDARG{index}", "") for index in range(count))
    # qmaster sends an empty argument as the text "(null)".
    empty = "(null)" if params.get("CONTEXT") == "server" else ""
    return tuple("" if arg == empty else arg for arg in args)


def _write_args(draft: Draft, value: Any) -> None:
    if not isinstance(value, tuple | list | None):
        raise BadEdit(f"args takes a list, not {value!r}")
    draft.set_args(tuple(as_text("args", arg) for arg in value or ()))


def read_interactive(draft: Draft) -> bool:
    return "QRSH_PORT" in draft.sent_env or draft.sent.get("CLIENT") in ("qrsh", "qlogin", "qsh")


def _read_tasks(draft: Draft) -> int:
    get = draft.params.get
    return (int(get("t_max", 1)) - int(get("t_min", 1))) // int(get("t_step", 1)) + 1


def read_slots(draft: Draft) -> int:
    return int(draft.params.get("pe_min", 1)) if "pe_name" in draft.params else 1


def read_max_slots(draft: Draft) -> float:
    most = int(draft.params.get("pe_max", 1)) if "pe_name" in draft.params else 1
    return math.inf if most == OPEN_RANGE else most


def _write_range(draft: Draft, least: float, most: float) -> None:
    if "pe_name" not in draft.params:
        if (least, most) == (1, 1):
            return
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
    """A job with a fixed number of slots stays fixed. A range keeps its maximum, unless that is too low."""
    least, most = _whole(value), read_max_slots(draft)
    _write_range(draft, least, least if most == read_slots(draft) else max(least, most))


def write_max_slots(draft: Draft, value: Any) -> None:
    most = math.inf if value in (math.inf, "INFINITY") else _whole(value)
    _write_range(draft, min(read_slots(draft), most), most)


def _write_binding(draft: Draft, value: Any) -> None:
    if value != read_binding(draft.params):
        draft.set_binding(None if value is None else as_text("binding", value))


def plain_options() -> dict[str, Kind]:
    """The qsub options that set the parameter of the same name, with the kind of each one's field."""
    fields = (field for field in FIELDS.values() if field.params)
    return {field.params[0]: field.kind for field in fields if field.option == f"-{field.params[0]}"}
