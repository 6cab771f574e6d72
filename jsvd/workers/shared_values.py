"""Large values for Python workers: lookups, lets, the cluster snapshot and its usage.

Sending these with every job would be slow. A job carries only a *stamp* for each: a number that changes
when the value does. A worker asks for a value when a rule reads it, and keeps it until the stamp changes.
"""

import asyncio
import functools
import itertools
import pickle
from collections.abc import Callable, Mapping
from typing import Any

from jsvd.job.errors import BadRequest
from jsvd.workers.readonly import read_only

Serialized = tuple[Callable[[Any], Any] | None, Any]
"""A function and its argument, from which a worker rebuilds a value; or None and the value itself."""
_Serializer = Callable[[Any], Serialized]
_ByKey = dict[str, "SharedValue"]

_stamps = itertools.count()


def packed(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(4, "big") + body


def is_small(value: object) -> bool:
    """Whether a value is cheap enough to go with every job."""
    if type(value) is tuple:
        return len(value) <= 50 and not any(isinstance(item, tuple) or not is_small(item) for item in value)
    return value is None or isinstance(value, str | int | float)


class SharedValue:
    """One version of a value. It is current for as long as `source` is the same object."""

    def __init__(self, source: object, serialize: Callable[[], Serialized]) -> None:
        self.source, self.stamp = source, next(_stamps)
        self._serialize = serialize
        self._packing: asyncio.Future[bytes] | None = None

    async def pack(self) -> bytes:
        """Serialize it once for all workers, in a thread so that other jobs are not held up."""
        if self._packing is None:
            self._packing = asyncio.get_running_loop().run_in_executor(
                None, lambda: packed(self._serialize())
            )
        return await asyncio.shield(self._packing)


class SharedValues:
    """The latest SharedValue for each key, for all the workers of a pool."""

    def __init__(self) -> None:
        self._latest: _ByKey = {}

    def for_job(self, lookups: Mapping[str, Any], lets: Mapping[str, Any], cluster: Any) -> _ByKey:
        """The values that this job's rule may ask for."""
        offered: _ByKey = {}
        for name, reading in lookups.items():
            self._add(offered, f"lookup.{name}", reading.value, _as_data, reading.value)
        for name, value in lets.items():
            if not is_small(value):
                serialize = _as_snapshot if value is cluster else _as_data
                self._add(offered, f"let.{name}", value, serialize, value)
        if cluster is not None:
            self._add(offered, "cluster", cluster.index, _as_snapshot, cluster)
            if cluster.usage is not None:
                self._add(offered, "usage", cluster.usage, _as_usage, cluster.usage)
        return offered

    def _add(self, offered: _ByKey, key: str, source: object, serialize: _Serializer, value: Any) -> None:
        latest = self._latest.get(key)
        if latest is None or latest.source is not source:
            latest = self._latest[key] = SharedValue(source, functools.partial(serialize, value))
        offered[key] = latest


def _as_data(value: Any) -> Serialized:
    try:
        return None, read_only(value)
    except BadRequest as error:  # a let that holds a malformed request; the rule fails if it reads it
        return None, error


def _as_snapshot(snapshot: Any) -> Serialized:
    return snapshot.decode, snapshot.encode()


def _as_usage(usage: Any) -> Serialized:
    return usage.from_document, usage.document
