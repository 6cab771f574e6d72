"""The types and shortcuts of resources, and `-l` lists read and written with them."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any, Literal

from jsvd.job.cache import BoundedCache
from jsvd.job.errors import BadEdit, BadRequest
from jsvd.job.text import show
from jsvd.job.values import UNITS, Duration, Size, engine_number, number_text

ResourceType = Literal["int", "double", "memory", "time", "bool", "string"]
# By full name: the request as it stands in the list (`mf=2g`), and its value's text.
Requests = dict[str, tuple[str, str]]

_STOCK: dict[ResourceType, str] = {
    "string": "arch:a calendar:c hostname:h m_topology:topo m_topology_inuse:utopo qname:q tmpdir:tmp",
    "double": "cpu load_avg:la load_long:ll load_medium:lm load_short:ls np_load_avg:nla np_load_long:nll "
    "np_load_medium:nlm np_load_short:nls",
    "bool": "display_win_gui:dwg rerun:re",
    "int": "m_core:core m_socket:socket m_thread:thread num_proc:p seq_no:seq slots:s",
    "time": "h_cpu h_rt s_cpu s_rt min_cpu_interval:mci",
    "memory": "h_core h_data h_fsize h_rss h_stack h_vmem s_core s_data s_fsize s_rss s_stack s_vmem "
    "mem_free:mf mem_total:mt mem_used:mu swap_free:sf swap_rate:sr swap_rsvd:srsv swap_total:st "
    "swap_used:su virtual_free:vf virtual_total:vt virtual_used:vu",
}
_EXAMPLES = {
    "memory": "a size such as 4G",
    "time": "a time such as 4:00:00 (hours:minutes:seconds)",
    "bool": "true or false",
    "int": "a number",
    "double": "a number",
}
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.+-]{0,511}")
_STRING = re.compile(r"""[^\s,='"]+""")


# Univa picks among the units of a resource: `gpu=2[affinity=true]`, `gpu=2(gpu0[device=/dev/a,cuda_id=0])`.
_SELECTING = re.compile(r"([0-9][0-9.]*[kmgtKMGT]?)[(\[].*", re.DOTALL)


@functools.lru_cache(256)
def size_text(size: float) -> str:
    """Exact to the byte, and in a form that every engine takes: Open Cluster Scheduler has no T or t."""
    if not math.isfinite(size):
        return number_text(size)
    count = math.ceil(size)
    exact = [f"{count // UNITS[unit]}{unit}" for unit in "GMKgmk" if count and count % UNITS[unit] == 0]
    return min(exact, key=len) if exact else f"{number_text(count / 1000)}k"


def selection(request: tuple[str, str]) -> str:
    """What follows the amount in a request for some of a resource's units. Usually there is nothing."""
    return request[0].partition("=")[2][len(request[1]) :]


def _depth(text: str) -> int:
    return text.count("(") + text.count("[") - text.count(")") - text.count("]")


def _marker(request: str) -> str:
    """A Univa job class puts a marker such as `{~}` before a name."""
    return request[: request.find("}") + 1] if request[0] == "{" else ""


class Resources:
    """Grid Engine's stock complexes and a site's own."""

    def __init__(self, site: Mapping[str, tuple[ResourceType, str | None]] | None = None) -> None:
        self.types: dict[str, ResourceType] = {}
        self.shortcuts: dict[str, str] = {}
        self._values = BoundedCache[tuple[str, str], Any](4096)
        stock = {
            entry.partition(":")[0]: (kind, entry.partition(":")[2])
            for kind, entries in _STOCK.items()
            for entry in entries.split()
        }
        for name, (kind, shortcut) in (*stock.items(), *(site or {}).items()):
            self.types[name] = kind
            self.shortcuts.pop(name, None)
            if shortcut and shortcut not in self.types:
                self.shortcuts[shortcut] = name

    def split(self, text: str) -> Requests:
        """The requests of a list. The last of a name wins; a bare name means true."""
        if "(" in text or "[" in text:
            return self._split_around_selections(text)
        return self._parsed(text.split(","))

    def _parsed(self, pieces: list[str]) -> Requests:
        requests = {}
        for request in pieces:
            if request:
                plain = request.removeprefix(_marker(request)) if request[0] == "{" else request
                name, equals, value = plain.partition("=")
                requests[self.shortcuts.get(name, name)] = (request, value if equals else "true")
        return requests

    def _split_around_selections(self, text: str) -> Requests:
        """Other engines split at every comma, so brackets must not be able to hide a request from a rule."""
        pieces, requests, at = [piece for piece in text.split(",") if piece], {}, 0
        while at < len(pieces):
            ((name, (request, value)),) = self._parsed([pieces[at]]).items()
            start, at = at, at + 1
            if self.types.get(name) != "string" and (amount := _SELECTING.fullmatch(value)):
                depth = _depth(value)
                while depth > 0 and at < len(pieces):
                    # Those engines refuse a number with a bracket after it. An undeclared one may be text.
                    if name not in self.types and self._parsed([pieces[at]]).keys() <= self.types.keys():
                        break
                    depth, at = depth + _depth(pieces[at]), at + 1
                request, value = ",".join(pieces[start:at]), amount[1]
            requests[name] = (request, value)
        return requests

    def read(self, name: str, text: str) -> Any:
        """The value of a request. A resource of unknown type reads as text."""
        value = self._values.get((name, text))
        if value is None:
            value = self._read(name, text)
            if len(name) + len(text) < 100:
                self._values.remember((name, text), value)
        return value

    def _read(self, name: str, text: str) -> Any:
        kind = self.types.get(name, "string")
        if kind == "string":
            return text
        try:
            number = engine_number(text)
        except ValueError:
            number = math.nan
        # The engine takes `h_rt=nan` and `h_rt=-5`, which would pass under every limit.
        if math.isnan(number) or (number < 0 and kind in ("memory", "time")):
            raise BadRequest(f"-l {name}={text[:80]} cannot be read: give {_EXAMPLES[kind]}.")
        if kind == "memory":
            return Size(number)
        if kind == "time":
            return Duration(number)
        if kind == "bool":
            return bool(number)
        return int(number) if kind == "int" and number.is_integer() else number

    def write(self, name: str, value: object) -> str:
        """The plain text of a value that a rule gives a resource, checked against its type."""
        kind = self.types.get(name)
        if kind is None:
            if not NAME.fullmatch(name):
                raise BadEdit(f"{name!r} is not a valid name for a resource")
            kind = (
                "memory" if isinstance(value, Size) else "time" if isinstance(value, Duration) else "string"
            )
        if kind == "string":
            if isinstance(value, (str, int, float)) and _STRING.fullmatch(text := show(value)):
                return text
            raise BadEdit(f"{name} takes one word with no comma, quote or =, not {value!r}")
        if isinstance(value, str) and kind not in ("memory", "time"):
            value = _plain_number(value)
        number: Any = value
        try:
            if kind == "bool" and value in (0, 1):
                return "true" if value else "false"
            if kind == "memory" and (size := float(Size(number))) >= 0:
                return size_text(size)
            if kind == "time" and (seconds := float(Duration(number))) >= 0:
                return number_text(seconds) if math.isinf(seconds) else str(math.ceil(seconds))
            if type(value) in (int, float) and (kind == "double" or (kind == "int" and number % 1 == 0)):
                return number_text(number)
        except (TypeError, ValueError, OverflowError):
            pass
        raise BadEdit(f"{name} takes {'a whole number' if kind == 'int' else _EXAMPLES[kind]}, not {value!r}")

    @staticmethod
    def request(name: str, text: str, replacing: tuple[str, str] | None) -> tuple[str, str]:
        """A request as it stands in a list, with the marker and the selection of the one it replaces."""
        if replacing is None:
            return f"{name}={text}", text
        kept = selection(replacing) if text[0].isdigit() else ""
        return f"{_marker(replacing[0])}{name}={text}{kept}", text


def _plain_number(text: str) -> float | str:
    try:
        return engine_number(text)
    except ValueError:
        return text


STOCK = Resources()
