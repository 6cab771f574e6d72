"""Adds up qsub's options into the parameters and variables that a client would send."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from jsvd.job.binding import binding_params
from jsvd.job.dialect import Dialect
from jsvd.job.fields import plain_options
from jsvd.job.params import DATE_FORMAT, check_param
from jsvd.job.qmaster import NO_BINDING
from jsvd.job.qsub_options import Option, QsubError, passed_over
from jsvd.job.resources import Resources
from jsvd.job.slots import sent_range, task_range
from jsvd.job.values import engine_number
from jsvd.job.verdicts import Side

ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\t": "\\t", "\a": "\\a", "\b": "\\b", "\v": "\\v"})
_PLAIN = plain_options()
_PADDING = re.compile(r"^\+?(-?)0*(?=[0-9])")
_DATE = re.compile(r"([0-9]{2}|[0-9]{4})?([0-9]{8})(\.[0-9]{2})?")
_STOP = ("NONE|[SsCcEeNnXxYy]", "one of the letters S, C, E, N, X and Y, in either case")
# The options whose value is one of a few, each with a pattern and its meaning.
_CHOICES = dict.fromkeys(("b", "j", "now", "pty", "R", "r", "shell"), ("(?i)y|yes|n|no", "y or n")) | {
    "scope": ("global|master|slave", "global, master or slave"),
    "m": ("[beasn]+", "some of the letters b, e, a and s, or n, with no commas"),
    "N": ("[^/]*", "a name with no /"),
    "bamount": ("[0-9]{1,9}", "a number"),
    "btype": ("host|slot", "host or slot"),
    "bunit": ("[CE]?[TCSYXN]|E", "a unit such as T, C, S or N"),
    "bstrategy": ("packed", "packed"),
    "binstance": ("set|env|pe", "set, env or pe"),
    "bstart": _STOP,
    "bstop": _STOP,
}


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
    note: Callable[[str], None] = lambda text: None
    """Is told of each option that is passed over."""
    complexes: Resources | None = None
    """The resources as qmaster knows them, where that is more than the policy does."""


class ClientJob:
    """The job that a client builds, one option at a time. A parameter with an empty value is not sent."""

    def __init__(self, who: Submitter, resources: Resources, dialect: Dialect) -> None:
        self._who, self._resources, self._dialect = who, resources, dialect
        self._params: dict[str, str] = {}
        self._lists: dict[str, list[str]] = {}
        self._tables: dict[str, dict[str, str]] = {}  # lists in which a name stands once
        self.env: dict[str, str] = {}

    def add(self, option: Option) -> None:
        name, values = option.name, option.values
        try:
            if name in _CHOICES and not re.fullmatch(_CHOICES[name][0], values[0]):
                raise ValueError(f"give {_CHOICES[name][1]}")
            if read := _READERS.get(name) or _READERS.get(f"any {_PLAIN.get(name)}"):
                read(self, option, values[-1] if values else "")
        except ValueError as error:
            if name != "binding" or not self._dialect.qsub.has_more_options:
                raise QsubError(f"-{name} {' '.join(values)[:80]}: {str(error).rstrip('.')}.") from None
            self._who.note(passed_over(name, values))

    def params(self) -> dict[str, str]:
        params = self._params | {name: ",".join(table.values()) for name, table in self._tables.items()}
        for name, items in self._lists.items():
            params[name] = (self._dialect.qsub.stdout_separator if name == "o" else ",").join(items)
        if "ar" in params:
            params.setdefault("w", "e")
        return {name: value for name, value in params.items() if value or name in ("A", "N")}

    def _text(self, option: Option, value: str) -> None:
        self._params[option.name] = value

    def _checked(self, option: Option, value: str) -> None:
        self._params[option.name] = check_param(option.name, _PADDING.sub(r"\1", value)) or ""

    def _flag(self, option: Option, value: str) -> None:
        letter = value[0].lower()
        self._params[option.name] = letter if (letter == "y") != (option.name == "shell") else ""

    def _switch(self, option: Option, value: str) -> None:
        self._params[option.name] = "u" if option.name == "h" else "y"

    def _directory(self, option: Option, value: str) -> None:
        self._params["cwd"] = self._who.cwd if option.name == "cwd" else value

    def _time(self, option: Option, value: str) -> None:
        self._params[option.name] = full_date(value, self._who.now, rolling=True)

    def _names(self, option: Option, value: str) -> None:
        param = f"{option.scope}q_{option.strength}" if option.name == "q" else option.name
        names = value.split(",") if option.name in ("q", "masterq") else re.split("[, ]", value)
        self._lists.setdefault("masterq" if param == "master_q_hard" else param, []).extend(
            filter(None, names)
        )

    def _by_host(self, option: Option, value: str) -> None:
        """Paths, and mail addresses too: those of a later option replace the first with the same host."""
        is_mail = option.name == "M"
        new = [item.removeprefix(":") for item in re.split("[, ]" if is_mail else ",", value) if item]
        if not new:
            raise ValueError("give an address" if is_mail else "give a path")
        if (items := self._lists.get(option.name)) is None:
            self._lists[option.name] = list(dict.fromkeys(new)) if is_mail else new
            return

        def host(item: str) -> str:
            return item.partition("@")[2] if is_mail else item[: item.find(":") + 1]

        places = {host(item): at for at, item in reversed(list(enumerate(items)))}
        for item in new:
            at = places.setdefault(host(item), len(items))
            items[at : at + 1] = [item]

    def _requests(self, option: Option, value: str) -> None:
        """A name repeated within one option keeps its place. In a later option it moves to the end."""
        pieces = re.split("[, ]", value)
        if not self._dialect.family and ("(" in value or "[" in value):  # Univa has commas within brackets
            pieces = [request for request, _ in self._resources.split(",".join(pieces)).values()]
        new = {
            piece.partition("=")[0]: piece if "=" in piece else f"{piece}=TRUE" for piece in pieces if piece
        }
        if "" in new:
            raise ValueError("give each request as name=value, with no spaces")
        table = self._tables.setdefault(f"{option.scope}l_{option.strength}", {})
        for name, request in new.items():
            table.pop(name, None)
            table[name] = request

    def _parallel(self, option: Option, value: str) -> None:
        least, most = sent_range(value, self._who.side)
        self._params |= {"pe_name": option.values[0], "pe_min": str(least), "pe_max": str(most)}

    def _tasks(self, option: Option, value: str) -> None:
        numbers = task_range(value)
        for name, number in zip(("t_min", "t_max", "t_step"), numbers, strict=True):
            self._params[name] = "" if numbers == (1, 1, 1) else str(number)

    def _mail(self, option: Option, value: str) -> None:
        letters = "" if "n" in value else self._params.get("m", "") + value
        self._params["m"] = "".join(sorted(set(letters)))

    def _checkpoint(self, option: Option, value: str) -> None:
        qsub = self._dialect.qsub
        if re.fullmatch("[msxrn]+", value):
            self._params["c_occasion"] = "".join(one for one in qsub.checkpoint_occasions if one in value)
            return
        if not re.fullmatch("[0-9:]{1,12}", value):
            raise ValueError("give a time, or some of the letters m, s, x and r, or n")
        total = int(engine_number(value))
        days, seconds = divmod(total, 86400) if qsub.counts_days else (0, total)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        self._params["c_interval"] = f"{days}:{clock}" if days else clock if total else ""

    def _binding(self, option: Option, value: str) -> None:
        text = re.sub("linear$", "linear:slots", " ".join(option.values))
        if "slots" in text and not self._dialect.qsub.binds_slots:
            raise ValueError("give a number of cores, as in linear:4")
        wanted = binding_params(text, self._dialect)
        self._params = {name: value for name, value in self._params.items() if name[:8] != "binding_"}
        self._params.update(wanted)

    def _binding_option(self, option: Option, value: str) -> None:
        if option.name == "bunit":  # C before a unit says nothing, and nor does C after E
            value = "E" if value == "EC" else value[-1] if value[0] == "C" else value
        elif option.name == "bamount":
            value = str(int(value))
        elif option.name in ("bsort", "bstart", "bstop"):
            self._who.note(f"-{option.name} is taken only by Gridware Cluster Scheduler")
        self._params[option.name] = value

    def _context(self, option: Option, value: str) -> None:
        context = self._tables.setdefault("ac", {})
        if option.name == "sc":
            context.clear()
        for entry in filter(None, value.split(",")):
            name, _, text = entry.partition("=")
            if option.name == "dc":
                context.pop(name, None)
            else:
                context[name] = entry if text or self._who.side == "client" else name

    def _variables(self, option: Option, value: str) -> None:
        environ = self._who.environ
        if option.name == "V":
            self.env |= {name: text.translate(ESCAPES) for name, text in environ.items()}
        elif option.name == "display":
            self.env["DISPLAY"] = value
        else:
            for entry in re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", value):
                name, equals, text = entry.partition("=")
                if not name:
                    raise ValueError("give each variable as NAME or NAME=value")
                self.env[name] = (text if equals else environ.get(name, "")).translate(ESCAPES)


# By option, or else by the kind of the field that it sets. A JSV is told nothing of any other option.
_READERS: dict[str, Callable[[ClientJob, Option, str], None]] = {
    **dict.fromkeys(("any text", "par"), ClientJob._text),
    **dict.fromkeys(("any number", "w"), ClientJob._checked),
    "any bool": ClientJob._flag,
    "any time": ClientJob._time,
    **dict.fromkeys(("any list", "q"), ClientJob._names),
    **dict.fromkeys(("h", "notify"), ClientJob._switch),
    **dict.fromkeys(("cwd", "wd"), ClientJob._directory),
    **dict.fromkeys(("o", "e", "i", "S", "M"), ClientJob._by_host),
    **dict.fromkeys(("ac", "dc", "sc"), ClientJob._context),
    **dict.fromkeys(("v", "V", "display"), ClientJob._variables),
    **dict.fromkeys(NO_BINDING, ClientJob._binding_option),
    "binding": ClientJob._binding,
    "c": ClientJob._checkpoint,
    "l": ClientJob._requests,
    "m": ClientJob._mail,
    "pe": ClientJob._parallel,
    "t": ClientJob._tasks,
}


def full_date(text: str, now: datetime | None = None, rolling: bool = False) -> str:
    """[[CC]YY]MMDDhhmm[.SS] with nothing left out. With `rolling`, 30 February is a day in March."""
    if not (match := _DATE.fullmatch(text)):
        raise ValueError("give a time as [[CC]YY]MMDDhhmm[.SS]")
    year, day = match[1] or str((now or datetime.now()).year), int(match[2][2:4])
    century = "" if len(year) == 4 else "20" if year < "70" else "19"
    later = day - 1 if rolling and 1 <= day <= 31 else 0
    full = f"{century}{year}{match[2][:2]}{day - later:02}{match[2][4:]}{match[3] or '.00'}"
    try:
        return (datetime.strptime(full, DATE_FORMAT) + timedelta(later)).strftime(DATE_FORMAT)
    except ValueError:
        raise ValueError("give a real time as [[CC]YY]MMDDhhmm[.SS]") from None
