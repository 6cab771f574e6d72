"""A job's parameters as a command line that would submit it, for people to read or to give `jsvd check`."""

import shlex
from collections.abc import Collection, Iterator, Mapping

from jsvd.job.binding import read_binding
from jsvd.job.dialect import OCS_SCOPED
from jsvd.job.fields import plain_options
from jsvd.job.params import OPEN_RANGE
from jsvd.job.qmaster import NO_BINDING

_LATER = ("masterq", "ac", "m", "w", "S", "i", "o", "e", "j", "shell", "b")  # these matter least to a reader
_FIRST = tuple(name for name in plain_options() if name not in (*_LATER, "h", "notify", "M", "display"))
_LINE_LIMIT = 400
_NAMES_SHOWN = 6  # more variables than that were passed with -V
_ENGINE_VARIABLES = ("TERM", "QRSH_PORT", "QRSH_COMMAND", "QRSH_WRAPPER", "DISPLAY", "SGE_X11_FORWARD")


def qsub_line(params: Mapping[str, str], variables: Collection[str] = ()) -> str:
    """Only the names of variables are shown, never their values. The text may hold control characters."""
    line = shlex.join(_words(params, variables))
    return line if len(line) <= _LINE_LIMIT else f"{line[: _LINE_LIMIT - 4]} ..."


def _words(params: Mapping[str, str], variables: Collection[str]) -> Iterator[str]:
    get = params.get
    client = "qrsh" if "QRSH_PORT" in variables else "qsub"
    client = params["CLIENT"] if get("CLIENT") in ("qrsh", "qlogin", "qsh") else client
    yield client
    command = get("CMDNAME", "NONE")
    defaults = {"N": command.rpartition("/")[2], "A": "sge", "w": "e" if "ar" in params else ""}
    if client != "qsub":
        defaults["shell"] = "n"
        yield from ["-noshell"] * (get("shell") == "n")

    if has_scopes := not params.keys().isdisjoint(OCS_SCOPED):  # -masterq cannot stand beside -scope
        defaults["masterq"] = get("masterq", "")

    def plain(names: tuple[str, ...]) -> Iterator[str]:
        for name in names:
            if get(name) not in (None, "", defaults.get(name)):
                yield from (f"-{name}", params[name])

    def requests(scope: str, strength: str) -> list[str]:
        names = (f"{scope}l_{strength}", "masterq" if scope == "master_" else f"{scope}q_{strength}")
        lists = zip("lq", map(get, names), strict=True)
        return [word for kind, text in lists if text for word in (f"-{kind}", text)]

    yield from plain(_FIRST)
    if "pe_name" in params:
        least, most = get("pe_min", "1"), get("pe_max", "1")
        slots = least if least == most else f"{least}-{'' if most == str(OPEN_RANGE) else most}"
        yield from ("-pe", params["pe_name"], slots)
    if "t_max" in params:
        step = f":{params['t_step']}" if get("t_step", "1") != "1" else ""
        yield from ("-t", f"{get('t_min', '1')}-{params['t_max']}{step}")
    elif "tc" in params or "hold_jid_ad" in params:  # an array of one is sent with no range
        yield from ("-t", "1")
    yield from requests("", "hard")
    if soft := requests("", "soft"):
        yield from ("-soft", *soft, "-hard")
    for scope in ("master", "slave") if has_scopes else ():
        if scoped := requests(f"{scope}_", "hard"):
            yield from ("-scope", scope, *scoped)
    if "bamount" in params:
        for name, default in NO_BINDING.items():
            if get(name, default) != default:
                yield from (f"-{name}", params[name])
    elif binding := read_binding(params):
        yield from ("-binding", *binding.split())
    yield from ["-h"] * (get("h") == "u") + ["-notify"] * (get("notify") == "y")
    yield from ["-X"] * (client == "qrsh" and "SGE_X11_FORWARD" in variables)
    if "cwd" in params:
        yield from ("-wd", params["cwd"])
    if names := [name for name in variables if name not in _ENGINE_VARIABLES]:
        yield from ("-v", ",".join(names)) if len(names) <= _NAMES_SHOWN else ("-V",)
    yield from plain(_LATER)
    if command not in ("NONE", "STDIN"):
        yield command
        for index in range(len(params)):
            if (arg := get(f"CMDARG{index}")) is None:
                break
            yield "" if arg == "(null)" else arg
