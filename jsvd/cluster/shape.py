"""The shape of a snapshot file, version 1.

A saved file may have been edited, so it is checked before anything is built from it. Import this module only
for that: pydantic is slow to load, and the daemon's own snapshots need no check.
"""

import math
from typing import Annotated, Any

from pydantic import BaseModel, Field, Strict, ValidationError

from jsvd.cluster.grouping import ACCESS

_OPTIONAL = {"banner", "binding_params", "other_queue_keys", "calendars", "job_limits", "occupancy"}
_OPTIONAL |= {"most_free"}


def _table(other_keys: Any = Any, /, **keys: Any) -> Any:
    """A model of a JSON object that must have these keys. `other_keys` is the type of any others."""
    annotations = {**keys, "__pydantic_extra__": dict[str, other_keys]}
    members = {"__annotations__": annotations} | {key: None for key in _OPTIONAL if key in keys}
    return type("Table", (BaseModel,), members, strict=True, extra="allow")


_Number = Annotated[float, Field(ge=-math.inf)]  # refuses NaN, but not an infinite limit
_Name = str | None
_Record = dict[str, str]
_HOST_KEYS: dict[str, Any] = {"resources": _Record, "load": _Record, "reports": list[str], "unread": bool}
_HOST_KEYS |= {"most_free": _Record, **dict.fromkeys(ACCESS, str)}
_Kind: Any = _table(hosts=list[str], **_HOST_KEYS)
_HostGroup: Any = _table(members=list[str], mask=str)
_Instances: Any = _table(str, kinds=list[int])
_Queue: Any = _table(seq_no=str, instances=list[_Instances])
_QuotaRule: Any = _table(str, name=str, limits=_Record, kinds=list[int] | None)
_QuotaSet: Any = _table(description=str, enabled=bool, rules=list[_QuotaRule])
_QueueUsage: Any = _table(
    free=int, used=int, reserved=int, total=int, enabled=bool, usable=bool, jobs_by_user=dict[str, int]
)
# Not strict, because JSON has lists and no tuples.
_QuotaUsage = Annotated[tuple[str, str, _Number, _Number, _Name, _Name, _Name, _Name, _Name], Strict(False)]
_InstanceState = Annotated[tuple[str, int, int, int, str, str], Strict(False)]
_FreeAmounts = dict[str, list[Annotated[tuple[_Number, bool, str], Strict(False)]]]
_Occupancy: Any = _table(
    instances=dict[str, list[_InstanceState]],
    on_hosts=_FreeAmounts,
    in_queues=dict[str, _FreeAmounts],
    pe_slots=dict[str, int],
    **{"global": dict[str, Annotated[tuple[_Number, bool], Strict(False)]]},
)
_Usage: Any = _table(
    taken_at=_Number, queues=dict[str, _QueueUsage], quotas=list[_QuotaUsage], occupancy=_Occupancy
)
_Snapshot = _table(
    taken_at=_Number,
    engine=_Name,
    banner=str,
    binding_params=_Name,
    other_queue_keys=list[str],
    settings=_table(bool, default_domain=_Name, default_project=_Name),
    job_limits=_Record,
    default_projects=dict[str, _Name],
    **dict.fromkeys(("complexes", "usersets", "projects", "pes", "calendars"), dict[str, _Record]),
    **{"global": _table(**_HOST_KEYS)},
    kinds=list[_Kind],
    host_groups=dict[str, _HostGroup],
    queues=dict[str, _Queue],
    quotas=dict[str, _QuotaSet],
    usage=_Usage | None,
)
_MESSAGES = {
    "missing": "is missing",
    "string_type": "should be text in quotes",
    "int_type": "should be a whole number",
    "bool_type": "should be true or false",
    "too_long": "should have {max_length} items",
    **dict.fromkeys(("float_type", "greater_than_equal"), "should be a number"),
    **dict.fromkeys(("list_type", "tuple_type"), "should be a list"),
    **dict.fromkeys(("dict_type", "model_type"), "should be a table"),
}
"""By pydantic's type of error."""


def check_shape(document: object) -> None:
    """Raise ValueError for the first wrong value, saying where it is and what it should be."""
    try:
        _Snapshot.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
        problem = _MESSAGES.get(first["type"], "is not valid").format_map(first.get("ctx", {}))
        raise ValueError(f"{where[1:]} {problem}") from None
