"""A qsub, qrsh or qlogin command line, read into the parameters that Grid Engine would send."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from jsvd.job.binding import binding_params
from jsvd.job.dialect import OCS, UNKNOWN_ENGINE, Dialect
from jsvd.job.draft import Draft
from jsvd.job.errors import BadRequest, JsvdError
from jsvd.job.fields import plain_options
from jsvd.job.params import DATE_FORMAT, check_param
from jsvd.job.resources import Resources
from jsvd.job.slots import sent_range
from jsvd.job.text import suggest
from jsvd.job.values import Duration, engine_number
from jsvd.job.verdicts import Side

_CLIENTS = ("qsub", "qrsh", "qlogin", "qsh")
_PLAIN = plain_options()
_HIDDEN = ("C", "he", "jsv", "now", "ot", "pty", "sync")  # a JSV is not told of these
_NO_VALUE = {
    *("V", "clear", "cwd", "h", "hard", "notify", "soft"),
    *("inherit", "noshell", "nostdin", "terse", "verbose", "verify"),
}
_SPECIAL = ("@", "ac", "binding", "c", "dc", "l", "pe", "q", "sc", "scope", "t", "v", "wd")
_WITH_VALUE = {*_PLAIN, *OCS.binding_options, *_HIDDEN, *_SPECIAL} - _NO_VALUE
_ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\t": "\\t", "\a": "\\a", "\b": "\\b", "\v": "\\v"})
_PIECES = re.compile(r"""['"]{1,2}|[ \t]+|[^'" \t]+""")
_PADDING = re.compile(r"^\+?(-?)0*(?=[0-9])")


class QsubError(JsvdError, ValueError):
    """A command line that qsub itself would refuse."""


class _Option(NamedTuple):
    name: str
    values: list[str]
    strength: str  # "hard" or "soft"
    scope: str  # as the prefix of a parameter's name


@dataclass(frozen=True)
class Submitter:
    """Who types the line, and where."""

    user: str
    group: str
    now: datetime
    side: Side = "server"
    cwd: str = "/"
    environ: Mapping[str, str] = field(default_factory=dict)
    read_file: Callable[[str], str | None] = lambda path: None
    script: str | None = None
    """The text of the job's script, in place of the file's."""


def parse_qsub(
    argv: Sequence[str], who: Submitter, resources: Resources, dialect: Dialect = UNKNOWN_ENGINE
) -> Draft:
    """The job of `argv`, which may begin with the client's name. A missing script has no options."""
    client = "qsub"
    if argv and argv[0].rpartition("/")[2] in _CLIENTS:
        client, argv = argv[0].rpartition("/")[2], argv[1:]
    options, command = _split(argv, who)
    given = {option.name: option.values for option in options}
    binary = given.get("b", ["y" if client == "qrsh" and command else "n"])[0].lower().startswith("y")
    if command and not binary:
        replaced = {"q"} & given.keys()  # the line's -q replaces the script's; other lists add up
        text = (who.read_file(command[0]) or "") if who.script is None else who.script
        if prefix := given.get("C", ["#$"])[0]:
            options[:0] = [one for one in _in_file(text, prefix, who) if one.name not in replaced]
    request = _Request(who, resources, dialect)
    for option in options:
        request.add(option)

    params = {"VERSION": "1.0", "CONTEXT": who.side, "CLIENT": "qmaster" if who.side == "server" else client}
    params |= {"USER": who.user, "GROUP": who.group}
    script = command[0] if command else "STDIN" if client == "qsub" else "NONE"
    params |= {"CMDNAME": script, "CMDARGS": str(len(command[1:]))}
    params |= {f"CMDARG{index}": arg for index, arg in enumerate(command[1:])}
    unnamed = {"qrsh": "QRLOGIN", "qlogin": "QLOGIN", "qsh": "INTERACTIVE"}.get(client, "STDIN")
    program = script if client == "qsub" else re.split(r"[\s;]", script)[0]
    params["N"] = program.rpartition("/")[2] if command else unnamed
    params["M"] = who.user
    if client != "qsub":
        params |= {"o": "/dev/null", "e": "/dev/null"} | ({"b": "y"} if binary else {})
        request.env["QRSH_PORT"] = "localhost:0"
        request.env |= {"QRSH_COMMAND": " ".join(command).translate(_ESCAPES)} if command else {}
    return Draft(params | request.finish(), request.env, resources, dialect)


def _split(words: Sequence[str], who: Submitter, depth: int = 0) -> tuple[list[_Option], list[str]]:
    """One line's options, and the command after them. -soft and -scope last to the end of the line."""
    options: list[_Option] = []
    at, strength, scope = 0, "hard", ""
    while at < len(words) and words[at].startswith("-") and words[at] != "-":
        name = words[at][1:]
        if name not in _WITH_VALUE and name not in _NO_VALUE:
            valid = [f"-{option}" for option in _WITH_VALUE | _NO_VALUE]
            raise QsubError(f"qsub has no option {words[at]}.{suggest(words[at], valid)}")
        typed = name == "binding" and words[at + 1 : at + 2] and words[at + 1] in ("set", "env", "pe")
        count = 2 if name == "pe" or typed else int(name in _WITH_VALUE)
        values = list(words[at + 1 : at + 1 + count])
        if len(values) < count:
            raise QsubError(f"-{name} needs {'a name and a number of slots' if name == 'pe' else 'a value'}.")
        if name == "@":
            text = who.read_file(values[0])
            if text is None or depth > 8:
                raise QsubError(f"The option file {values[0]} cannot be read, or includes itself.")
            options += _in_file(text, "", who, depth + 1)
        elif name in ("hard", "soft"):
            strength = name
        else:
            if name == "scope":
                scope = "" if values[0] == "global" else f"{values[0]}_"
            options.append(_Option(name, values, strength, scope))
        at += 1 + count
    return options, list(words[at:])


def _in_file(text: str, prefix: str, who: Submitter, depth: int = 0) -> Iterator[_Option]:
    """The options on a script's lines that begin with `prefix`, or on all lines of an option file."""
    for line in text.split("\n"):
        if line.startswith(prefix):
            options, rest = _split(_words(line[len(prefix) :]), who, depth)
            if rest:
                file = "script" if prefix else "option file"
                raise QsubError(f"{rest[0][:80]!r} is not an option, in the {file}'s line {line[:80]!r}.")
            yield from options


def _words(line: str) -> list[str]:
    """As qsub splits a file's line, which is not as a shell would.

    A backslash is text, and # begins a comment even within quotes. Each quote is dropped, and opens or
    closes a run of its own kind unless it directly follows another. A run left open ends with the line.
    """
    words: list[list[str]] = [[]]
    quoting: set[str] = set()
    for piece in _PIECES.findall(line.partition("#")[0].strip(" \t\r")):
        if piece[0] in "'\"":
            quoting ^= {piece[0]}
            words[-1].append("")
        elif piece[0] in " \t" and not quoting:
            words.append([])
        else:
            words[-1].append(piece)
    return ["".join(pieces) for pieces in words if pieces]


class _Request:
    """The parameters that options add up to."""

    def __init__(self, who: Submitter, resources: Resources, dialect: Dialect) -> None:
        self.who, self.resources, self.dialect = who, resources, dialect
        self.params: dict[str, str] = {}
        self.env: dict[str, str] = {}
        self.context: dict[str, str] = {}

    def add(self, option: _Option) -> None:
        try:
            self._option(*option)
        except ValueError as error:
            typed = "" if isinstance(error, BadRequest) else f"-{option.name} {' '.join(option.values)}: "
            raise QsubError(f"{typed}{str(error).rstrip('.')}.") from None

    def finish(self) -> dict[str, str]:
        params = self.params | {"ac": ",".join(self.context.values())}
        for name, value in params.items():
            if name.endswith(("l_hard", "l_soft")):
                params[name] = ",".join(request for request, _ in self.resources.split(value).values())
        return {name: value for name, value in params.items() if value}

    def _join(self, param: str, text: str) -> None:
        items = [*self.params.get(param, "").split(","), *re.split("[, ]", text)]
        self.params[param] = ",".join(filter(None, items))

    def _option(self, name: str, values: list[str], strength: str, scope: str) -> None:
        params, value = self.params, values[-1] if values else ""
        kind = _PLAIN.get(name) if name not in ("h", "m", "M", "notify") else None
        if kind == "number" or name == "w":
            params[name] = check_param(name, _PADDING.sub(r"\1", value)) or ""
        elif kind == "text":
            params[name] = value
        elif kind == "bool":
            if (value := value.lower()) not in ("y", "yes", "n", "no"):
                raise ValueError("give y or n")
            params[name] = value[0] if (value[0] == "y") != (name == "shell") else ""
        elif name in OCS.binding_options:
            params[name], self.dialect = value, OCS
        elif kind == "list":
            self._join(name, value)
        elif name == "M":
            params[name] = ",".join(dict.fromkeys(filter(None, re.split("[, ]", value))))
        elif name in ("l", "q"):
            param = f"{scope}{name}_{strength}"
            self._join("masterq" if param == "master_q_hard" else param, value)
            if name == "l":
                for resource, (_, text) in self.resources.split(value.replace(" ", ",")).items():
                    self.resources.read(resource, text)
        elif name == "scope":
            if value not in ("global", "master", "slave"):
                raise ValueError("give global, master or slave")
            params.setdefault("bamount", "0")
        elif name == "pe":
            params["pe_name"] = values[0]
            params["pe_min"], params["pe_max"] = map(str, sent_range(value, self.who.side))
        elif name == "t":
            params |= _task_range(value)
        elif kind == "time":
            params[name] = full_date(value, self.who.now)
        elif name == "m":
            letters = {*params.get("m", ""), *value.replace(",", "")}
            check_param("m", "".join(letters))
            params["m"] = "" if "n" in value else "".join(sorted(letters))
        elif name == "c" and value.isalpha():
            params["c_occasion"] = value
        elif name == "c":
            params["c_interval"] = str(Duration(engine_number(value)))
        elif name == "binding":
            for stale in [param for param in params if param.startswith("binding_")]:
                del params[stale]
            params.update(binding_params(re.sub("linear$", "linear:slots", " ".join(values)), self.dialect))
        elif name in ("cwd", "wd"):
            params["cwd"] = value or self.who.cwd
        elif name in ("h", "notify"):
            params[name] = "u" if name == "h" else "y"
        elif name in ("ac", "sc", "dc"):
            self._context(name, value)
        elif name in ("v", "V"):
            self._variables(value if name == "v" else None)
        elif name == "clear":
            for table in (params, self.env, self.context):
                table.clear()

    def _context(self, option: str, text: str) -> None:
        if option == "sc":
            self.context.clear()
        for entry in filter(None, text.split(",")):
            if option == "dc":
                self.context.pop(entry, None)
            else:
                self.context[entry.partition("=")[0]] = entry

    def _variables(self, text: str | None) -> None:
        environ = self.who.environ
        if text is None:
            self.env |= {name: value.translate(_ESCAPES) for name, value in environ.items()}
        for entry in re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", text or ""):
            name, equals, value = entry.partition("=")
            self.env[name] = (value if equals else environ.get(name, "")).translate(_ESCAPES)


def _task_range(text: str) -> dict[str, str]:
    number = "0*([1-9][0-9]{0,9})"
    match = re.fullmatch(f"{number}(?:-{number}(?::{number})?)?", text)
    if not match:
        raise ValueError("give tasks as FIRST-LAST or FIRST-LAST:STEP, counting from 1")
    first, last = sorted((match[1], match[2] or match[1]), key=int)
    values = (first, last, match[3] or "1")
    return dict(zip(("t_min", "t_max", "t_step"), values if {*values} != {"1"} else [""] * 3, strict=True))


def full_date(text: str, now: datetime | None = None) -> str:
    """[[CC]YY]MMDDhhmm[.SS] with nothing left out."""
    match = re.fullmatch(r"([0-9]{2}|[0-9]{4})?([0-9]{8})(\.[0-9]{2})?", text)
    if not match:
        raise ValueError("give a time as [[CC]YY]MMDDhhmm[.SS]")
    year = match[1] or str((now or datetime.now()).year)
    full = f"{'20' if len(year) == 2 else ''}{year}{match[2]}{match[3] or '.00'}"
    return datetime.strptime(full, DATE_FORMAT).strftime(DATE_FORMAT)
