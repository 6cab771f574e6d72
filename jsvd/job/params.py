"""What may be written to each raw parameter and variable.

Invariants. Every change to a job passes through `check_param` or `check_variable`, so a job never
holds an edit that the engine would refuse, mishandle or crash on, nor one that needs a line longer
than the engine's buffer.
"""

import functools
import re
from datetime import datetime
from typing import Literal, NamedTuple

from jsvd.job.errors import BadEdit
from jsvd.job.paths import checked_paths

LINE_LIMIT = 9000  # the engine overruns its buffer at 10,000 bytes
OPEN_RANGE = 9999999  # the pe_max of `-pe smp 4-`
DATE_FORMAT = "%Y%m%d%H%M.%S"

MISHANDLED = {
    "CMDNAME": "Grid Engine ignores the change",
    "shell": "Grid Engine inverts it",
    **dict.fromkeys(("c_interval", "c_occasion"), "Grid Engine mishandles it"),
}
"""The engine takes a job with a change to one of these, but does not do what the change says."""
_READ_ONLY = ("CLIENT", "CONTEXT", "GROUP", "JOB_ID", "USER", "VERSION")
UNWRITABLE = dict.fromkeys(_READ_ONLY, "it is read-only") | MISHANDLED


class Form(NamedTuple):
    """The values that the engine takes for a parameter."""

    pattern: str
    meaning: str  # for the error message
    shape: Literal["text", "number", "list", "flag", "date"] = "text"
    default: str = ""  # the engine does not send this value, so it is the same as no value


_ADDRESS = r"[^\s,@]+(?:@[^\s,@]+)?"
_PATH = r"(?:[^,:]*:[^,]+|[^,:]+)"
_PATH_LIMIT = 4096
BINDING_UNIT = "E?[TSXYN]|[CE]"
FLAG = Form("[yn]", "y or n", "flag", "n")
DATE = Form(r"[0-9]{12}\.[0-9]{2}", "a time as CCYYMMDDhhmm.SS", "date")
COUNT = Form(r"0|[1-9][0-9]{0,8}", "a whole number, 0 or more", "number", "0")
POSITIVE = Form(r"[1-9][0-9]{0,8}", "a whole number, 1 or more", "number")
PRIORITY = Form(
    r"-?(?:[0-9]{1,3}|10[01][0-9]|102[0-3])|1024", "a whole number from -1023 to 1024", "number", "0"
)
NAME = Form(r"[^\s,]+", "one name")
NAMES = Form(r"[^\s,]+(?:,[^\s,]+)*", "names without spaces", "list")
_REQUEST = r"(?:\([^()]*\)|[^\s,])++"  # Univa has spaces between parentheses
REQUESTS = Form(rf"{_REQUEST}(?:,{_REQUEST})*", "names without spaces", "list")
ADDRESSES = Form(rf"{_ADDRESS}(?:,{_ADDRESS})*", "addresses such as user or user@host", "list")
DIRECTORY = Form("(?s:.+)", "a path")
PATHS = Form(rf"{_PATH}(?:,{_PATH})*", "[host:]path, or a list of them", "list")
PAIRS = Form(r"[^,= ][^,]*(?:,[^,=][^,]*)*", "name=value pairs", "list")
LABEL = Form(
    r"(?!(?i:none|all|template)$)(?:(?![*/:?@\\])[!-~]){1,512}",
    "a word of ASCII other than none, all or template, with no * / : ? @ or backslash",
)
JOB_NAME = Form(rf"(?![0-9]){LABEL.pattern}", f"{LABEL.meaning}, and no digit first")
HOLD = Form("[un]", "u or n", default="n")
MAIL_OCCASIONS = Form("[beasn]+", "some of the letters b, e, a and s, or n", default="n")
VALIDATION = Form("[ewnpv]", "e, w, n, p or v", default="n")

# By parameter. Each field of Job adds its own; these three are parts of a field, and 0 is a value for them.
FORMS = dict.fromkeys(("pe_min", "pe_max", "CMDARGS"), COUNT._replace(default=""))
# The lists of one scope, and the binding of Open Cluster Scheduler 9.1.
FORMS |= {
    "master_l_hard": REQUESTS,
    "slave_l_hard": REQUESTS,
    "slave_q_hard": NAMES,
    "bamount": FORMS["pe_min"],
    "bunit": Form(BINDING_UNIT, "a unit such as T, C or S"),
    "btype": Form("slot|host", "slot or host"),
    "binstance": Form("set|env|pe", "set, env or pe"),
    "bstrategy": Form("packed|NONE", "packed or NONE"),
    **dict.fromkeys(("bfilter", "bsort", "bstart", "bstop"), Form("[A-Za-z]+", "a topology, or NONE")),
}


def shape_of(param: str) -> str | None:
    return FORMS[param].shape if param in FORMS else None


_compiled = functools.cache(re.compile)  # on first use, which spares a command the forms that it never needs
PARAM_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_VARIABLE_NAME = re.compile(r"[^\s\0]+")


def _one_line(name: str, value: str) -> str:
    """`value` as the engine will read it, which is with runs of spaces collapsed."""
    if not value.isprintable() and ("\n" in value or "\r" in value or "\0" in value):
        raise BadEdit(f"{name} cannot be changed to a value with a line break in it")
    if not (name.isascii() and value.isascii()) or len(name) + len(value) > LINE_LIMIT - 20:
        try:
            size = len(f"{name}{value}".encode(errors="surrogateescape"))
        except UnicodeError:
            raise BadEdit(f"the name {name!a} or its new value is not valid Unicode") from None
        if size > LINE_LIMIT - 20:
            raise BadEdit(f"{name[:40]} would be {size} bytes long; Grid Engine takes {LINE_LIMIT - 20}")
    return " ".join(filter(None, value.split(" "))) if " " in value else value


def check_param(name: str, value: str | None) -> str | None:
    """The value that the parameter will really have; None removes it."""
    return _checked_cached(name, value) if len(name) + len(value or "") < 200 else _checked(name, value)


def _checked(name: str, value: str | None) -> str | None:
    form = FORMS.get(name)
    if form is None:
        if name in UNWRITABLE:
            raise BadEdit(f"{name} cannot be changed: {UNWRITABLE[name]}")
        if not PARAM_NAME.fullmatch(name):
            raise BadEdit(f"{name!r} is not a valid name for a parameter")
        if name.startswith("CMDARG") and value is not None:
            if _one_line(name, value) != value:
                raise BadEdit("an argument cannot be written with leading, trailing or doubled spaces")
            return value
    value = (_one_line(name, value) or None) if value else None
    if value is None:
        if name == "N":
            raise BadEdit("a job's name cannot be removed")
        return None
    if form and not _compiled(form.pattern).fullmatch(value):
        raise BadEdit(f"{name} takes {form.meaning}, not {value[:80]!r}")
    if (form is PATHS or form is DIRECTORY) and len(value.encode(errors="surrogateescape")) > _PATH_LIMIT:
        raise BadEdit(f"{name} takes a path of at most {_PATH_LIMIT} bytes")
    if form is PATHS:
        return checked_paths(name, value)
    if form is DATE:
        _check_date(name, value)
    return None if form and value == form.default else value


_checked_cached = functools.lru_cache(2048)(_checked)  # a policy writes the same few values again and again


def read_date(text: str) -> datetime:
    """A local time from CCYYMMDDhhmm.SS."""
    parts = (text[:4], text[4:6], text[6:8], text[8:10], text[10:12], text[13:])
    year, month, day, hour, minute, second = map(int, parts)
    return datetime(year, month, day, hour, minute, second).astimezone()


def _check_date(name: str, text: str) -> None:
    try:
        valid = 1970 < read_date(text).year < 2100
    except (ValueError, OverflowError):
        valid = False
    if not valid:
        raise BadEdit(f"{name} takes a real date from 1971 to 2099, not {text}")


def check_variable(name: str, value: str | None) -> str | None:
    """The value that the variable will really have; None removes it."""
    # The engine's own test suite is switched on by this name, and removing it crashes the engine.
    if not _VARIABLE_NAME.fullmatch(name) or name == "__JSV_TEST_RESULT" or (value and "=" in name):
        raise BadEdit(f"Grid Engine cannot change a variable named {name[:80]!r}")
    text = _one_line(name, value or "")
    if value is not None and not text:
        raise BadEdit(f"Grid Engine cannot set {name} to an empty value; unset it instead")
    return text or None
