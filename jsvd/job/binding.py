"""Core binding: the text of `qsub -binding` to and from each engine's parameters."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from jsvd.job.dialect import Dialect
from jsvd.job.errors import BadEdit
from jsvd.job.params import BINDING_UNIT
from jsvd.job.qsub_dialect import BINDING_OPTIONS

_NUMBER = "(?:0|[1-9][0-9]{0,4})"
_POSITIVE = "[1-9][0-9]{0,6}"  # a JSV may give the pe_max of an open range as an amount
_START = f"(?::(?P<socket>{_NUMBER}),(?P<core>{_NUMBER}))?"
_FORM = re.compile(
    "(?:(?P<type>set|env|pe) )?"
    f"(?:(?:linear:(?P<linear>{_POSITIVE}|slots)(?P<unit>{BINDING_UNIT})?"
    f"|striding:(?P<amount>{_POSITIVE}):(?P<step>{_POSITIVE})){_START}"
    f"|explicit(?P<cores>(?::{_NUMBER},{_NUMBER}){{1,1024}}))(?P<per_slot> per slot)?"
)


IN_BINDING_TEXT = ("bamount", "bunit", "btype", "binstance")  # the other options are only parameters
BINDING_PARAMS = tuple(
    f"binding_{part}" for part in ("strategy", "type", "amount", "socket", "core", "step", "exp_n")
)
"""In the order in which the engine sends them. The numbered cores of an explicit binding follow."""


class BindingRequest(NamedTuple):
    """A binding of Open Cluster Scheduler 9.1 or later, for which the job waits."""

    amount: int
    unit: str
    per_slot: bool
    filtered: bool
    """-bfilter, -bstart or -bstop keeps it from some of a host's units."""


def binding_request(params: Mapping[str, str]) -> BindingRequest | None:
    get = params.get
    if not (amount := get("bamount", "0")).isdecimal() or not int(amount):
        return None
    filtered = any(get(name, "NONE") != "NONE" for name in ("bfilter", "bstart", "bstop"))
    return BindingRequest(int(amount), get("bunit", "C"), get("btype", "slot") == "slot", filtered)


def binding_names(params: Mapping[str, str]) -> list[str]:
    """The `binding_*` parameters that a job has, found without going through all its others."""
    names, index = [name for name in BINDING_PARAMS if name in params], 0
    while f"binding_exp_socket{index}" in params:
        names += filter(params.__contains__, (f"binding_exp_socket{index}", f"binding_exp_core{index}"))
        index += 1
    return names


def read_binding(params: Mapping[str, str]) -> str | None:
    """Such as `linear:2`, `pe striding:2:4:0,1`, or on OCS `linear:1 per slot` and `linear:2T`."""
    get = params.get
    if get("bamount", "0") != "0":
        kind, unit = get("binstance", "set"), get("bunit", "C")
        text = f"linear:{params['bamount']}{'' if unit == 'C' else unit}"
        text += " per slot" if get("btype", "slot") == "slot" else ""
    else:
        kind, strategy = get("binding_type", "set"), get("binding_strategy", "no_job_binding")
        if strategy == "no_job_binding":
            return None
        parts = [strategy.removesuffix("_automatic")]
        if strategy == "explicit":
            while (socket := get(f"binding_exp_socket{len(parts) - 1}")) is not None:
                parts.append(f"{socket},{get(f'binding_exp_core{len(parts) - 1}', '0')}")
        else:
            amount = get("binding_amount", "0")
            parts.append("slots" if amount in _PER_SLOT else amount)
            if parts[0] == "striding":
                parts.append(get("binding_step", "1"))
            if parts[0] == strategy and ("binding_socket" in params or "binding_core" in params):
                parts.append(f"{get('binding_socket', '0')},{get('binding_core', '0')}")
        text = ":".join(parts)
    return text if kind == "set" else f"{kind} {text}"


def bound_cores(params: Mapping[str, str], slots: int) -> int | None:
    """How many cores the binding asks for. None if there is none, or it counts another unit."""
    if request := binding_request(params):
        return request.amount * (slots if request.per_slot else 1) if request.unit == "C" else None
    strategy = params.get("binding_strategy", "no_job_binding")
    if strategy == "no_job_binding":
        return None
    amount = params.get("binding_exp_n" if strategy == "explicit" else "binding_amount", "0")
    return slots if amount in _PER_SLOT else int(amount)


_PER_SLOT = ("2147483647", "4294967295")  # the amount that stands for `linear:slots`


@functools.lru_cache(256)
def binding_params(text: str | None, dialect: Dialect) -> Mapping[str, str]:
    """All the parameters of a binding, as the engine sends them."""
    if text is None:
        return {"bamount": "0"} if dialect.binding_options else {}
    match = _FORM.fullmatch(text)
    if match is None:
        raise BadEdit(f"binding takes a form of qsub -binding, such as linear:4, not {text[:80]!r}")
    kind = match["type"] or "set"
    if dialect.binding_options:
        if not match["linear"] or match["socket"]:
            raise BadEdit("on Open Cluster Scheduler, binding takes linear:N or linear:N per slot")
        per_slot = match["per_slot"] or match["linear"] == "slots"
        amount = match["linear"].replace("slots", "1")
        unit = match["unit"] or "C"
        return {"bamount": amount, "bunit": unit, "btype": "slot" if per_slot else "host", "binstance": kind}
    if match["per_slot"] or match["unit"] not in (None, "C"):
        way = "per slot" if match["per_slot"] else "to other units than cores"
        raise BadEdit(f"only Open Cluster Scheduler can bind {way}, from version 9.1")
    strategy = "linear" if match["linear"] else "striding" if match["step"] else "explicit"
    params = {"binding_strategy": strategy, "binding_type": kind}
    if match["cores"]:
        pairs = match["cores"][1:].split(":")
        params["binding_exp_n"] = str(len(pairs))
        for index, pair in enumerate(pairs):
            params[f"binding_exp_socket{index}"], params[f"binding_exp_core{index}"] = pair.split(",")
        return params
    params["binding_amount"] = (match["linear"] or match["amount"]).replace("slots", _PER_SLOT[0])
    return params | {f"binding_{part}": match[part] for part in ("socket", "core", "step") if match[part]}


def is_binding_param(name: str) -> bool:
    return name.startswith("binding_") or name in BINDING_OPTIONS
