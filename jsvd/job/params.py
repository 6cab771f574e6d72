"""What may be written to each raw parameter and variable.

Invariants. Every change to a job passes through `check_param` or `check_variable`, so a job never
holds an edit that the engine would refuse, mishandle or crash on, nor one that needs a line longer
than the engine's buffer.
"""

import functools
import re
from datetime import datetime

from jsvd.job.errors import BadEdit

LINE_LIMIT = 9000  # the engine overruns its buffer at 10,000 bytes
OPEN_RANGE = 9999999  # the pe_max of `-pe smp 4-`
DATE_FORMAT = "%Y%m%d%H%M.%S"
DATES = ("a", "dl")
FLAGS = frozenset({"b", "j", "notify", "R", "r"})
UNWRITABLE = {
    **dict.fromkeys(("CLIENT", "CONTEXT", "GROUP", "JOB_ID", "USER", "VERSION"), "it is read-only"),
    "CMDNAME": "Grid Engine ignores the change",
    "shell": "Grid Engine inverts it",
    **dict.fromkeys(("c_interval", "c_occasion"), "Grid Engine mishandles it"),
}

_PATHS, _PATH_LIMIT = ("cwd", "o", "e", "i", "S"), 4096
_COUNT = (r"0|[1-9][0-9]{0,8}", "a whole number, 0 or more")
_POSITIVE = (r"[1-9][0-9]{0,8}", "a whole number, 1 or more")
_WORDS = (r"[^\s,]+(?:,[^\s,]+)*", "names without spaces")
_ADDRESS = r"[^\s,@]+(?:@[^\s,@]+)?"
_PATH = r"(?:[^,:]*:[^,]+|[^,:]+)"
_LABEL = (
    r"(?!(?i:none|all|template)$)(?:(?![*/:?@\\])[!-~]){1,512}",
    "a word of ASCII other than none, all or template, with no * / : ? @ or backslash",
)
_FORMS = {
    name: (re.compile(pattern), meaning)
    for names, (pattern, meaning) in {
        tuple(FLAGS): ("[yn]", "y or n"),
        DATES: (r"[0-9]{12}\.[0-9]{2}", "a time as CCYYMMDDhhmm.SS"),
        ("ar", "js", "tc", "pe_min", "pe_max", "CMDARGS"): _COUNT,
        ("t_min", "t_max", "t_step"): _POSITIVE,
        ("q_hard", "q_soft", "masterq", "hold_jid", "hold_jid_ad", "l_hard", "l_soft"): _WORDS,
        ("M",): (rf"{_ADDRESS}(?:,{_ADDRESS})*", "addresses such as user or user@host"),
        ("N",): (rf"(?![0-9]){_LABEL[0]}", f"{_LABEL[1]}, and no digit first"),
        ("A",): _LABEL,
        ("P", "pe_name", "ckpt"): (r"[^\s,]+", "one name"),
        ("o", "e", "i", "S"): (
            rf"{_PATH}(?:,{_PATH})*",
            "[host:]path, or a list of them",
        ),
        ("ac",): (r"[^,= ][^,]*(?:,[^,=][^,]*)*", "name=value pairs"),
        ("h",): ("[un]", "u or n"),
        ("m",): ("[beasn]+", "some of the letters b, e, a and s, or n"),
        ("p",): (r"-?(?:[0-9]{1,3}|10[01][0-9]|102[0-3])|1024", "a whole number from -1023 to 1024"),
        ("w",): ("[ewnpv]", "e, w, n, p or v"),
    }.items()
    for name in names
}
_PARAM_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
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
    return _remembered(name, value) if len(name) + len(value or "") < 200 else _checked(name, value)


def _checked(name: str, value: str | None) -> str | None:
    form = _FORMS.get(name)
    if form is None:
        if name in UNWRITABLE:
            raise BadEdit(f"{name} cannot be changed: {UNWRITABLE[name]}")
        if not _PARAM_NAME.fullmatch(name):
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
    if form and not form[0].fullmatch(value):
        raise BadEdit(f"{name} takes {form[1]}, not {value[:80]!r}")
    if name in _PATHS and len(value.encode(errors="surrogateescape")) > _PATH_LIMIT:
        raise BadEdit(f"{name} takes a path of at most {_PATH_LIMIT} bytes")
    if name in DATES:
        _check_date(name, value)
    # The engine does not send these defaults, so they are the same as no value.
    unsent = (
        "n" if name in FLAGS or name in ("h", "m", "w") else "0" if name in ("p", "js", "tc", "ar") else ""
    )
    return None if value == unsent else value


_remembered = functools.lru_cache(2048)(_checked)  # a policy writes the same few values again and again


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
