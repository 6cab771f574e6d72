"""The shape of a snapshot file, version 1. A file that was edited is held to it before anything is built."""

from __future__ import annotations

import math
from types import NoneType
from typing import Any

from jsvd.cluster.grouping import ACCESS
from jsvd.cluster.parse import FILTERS

# A tuple of types allows any of them. [shape] is a list, and a longer list has one shape for each place.
# A table needs its named keys; the key `...` gives the shape of all others. ("or None", shape) may be null.
_TEXT, _NUMBER, _COUNT, _FLAG = (str,), (float, int), (int,), (bool,)
_MAYBE = (str, NoneType)
_RECORD = {...: _TEXT}
_HOST = {
    "resources": _RECORD,
    "load": _RECORD,
    "reports": [_TEXT],
    "unread": _FLAG,
    **dict.fromkeys(ACCESS, _TEXT),
}
_RULE = {"name": _TEXT, "limits": _RECORD, "kinds": ("or None", [_COUNT]), ...: _TEXT}
_QUEUE_USAGE = {
    **dict.fromkeys(("free", "used", "reserved", "total"), _COUNT),
    **dict.fromkeys(("enabled", "usable"), _FLAG),
    "jobs_by_user": {...: _COUNT},
}
_USAGE = {
    "taken_at": _NUMBER,
    "queues": {...: _QUEUE_USAGE},
    "quotas": [[_TEXT, _TEXT, _NUMBER, _NUMBER, *[_MAYBE] * len(FILTERS)]],
}
SNAPSHOT = {
    "taken_at": _NUMBER,
    "engine": _MAYBE,
    "settings": {"default_domain": _MAYBE, "default_project": _MAYBE, ...: _FLAG},
    "default_projects": {...: _MAYBE},
    **dict.fromkeys(("complexes", "usersets", "projects", "pes"), {...: _RECORD}),  # noqa: RUF024
    "global": _HOST,
    "kinds": [{"hosts": [_TEXT], **_HOST}],
    "host_groups": {...: {"members": [_TEXT], "mask": _TEXT}},
    "queues": {...: {"seq_no": _TEXT, "instances": [{"kinds": [_COUNT], ...: _TEXT}]}},
    "quotas": {...: {"description": _TEXT, "enabled": _FLAG, "rules": [_RULE]}},
    "usage": ("or None", _USAGE),
}
_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def check(value: Any, shape: Any, where: str = "") -> None:
    """Raises ValueError, naming the place."""
    if isinstance(shape, tuple) and shape[0] == "or None":
        return None if value is None else check(value, shape[1], where)
    types = shape if isinstance(shape, tuple) else (type(shape),)
    if type(value) not in types or (isinstance(value, float) and math.isnan(value)):
        raise ValueError(f"{where[1:]} should be {_WORDS[types[0]]}")
    if isinstance(shape, list):
        if len(shape) > 1 and len(value) != len(shape):
            raise ValueError(f"{where[1:]} should have {len(shape)} items")
        for position, item in enumerate(value):
            check(item, shape[position % len(shape)], f"{where}[{position}]")
    elif isinstance(shape, dict):
        for key in shape:
            if key is not ... and key not in value:
                raise ValueError(f"{where}.{key} is missing"[1:])
        for key, item in value.items():
            if inner := shape.get(key, shape.get(...)):
                check(item, inner, f"{where}.{key}")
    return None
