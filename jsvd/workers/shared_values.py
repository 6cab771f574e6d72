"""Values on their way to Python workers. A large one travels only when a rule reads it, once a worker."""

import asyncio
import functools
import itertools
import pickle
from collections.abc import Callable, Mapping
from typing import Any

from jsvd.job.errors import BadRequest
from jsvd.workers.readonly import read_only

Serialized = tuple[Callable[[Any], Any] | None, Any]  # a worker makes the value with this function, of this
Recipe = Callable[[Any], Serialized]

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
    """It stands for as long as `source` is the same object."""

    def __init__(self, source: object, recipe: Callable[[], Serialized]) -> None:
        self.source, self.stamp = source, next(_stamps)
        self._recipe = recipe
        self._packing: asyncio.Future[bytes] | None = None

    async def pack(self) -> bytes:
        """In a thread, so that other jobs go on."""
        if self._packing is None:
            self._packing = asyncio.get_running_loop().run_in_executor(None, lambda: packed(self._recipe()))
        return await asyncio.shield(self._packing)


class SharedValues:
    """The latest parcel of each name, shared by a pool's workers. A new object makes a new parcel."""

    def __init__(self) -> None:
        self._latest: dict[str, SharedValue] = {}

    def for_job(
        self, lookups: Mapping[str, Any], lets: Mapping[str, Any], cluster: Any
    ) -> dict[str, SharedValue]:
        parcels: dict[str, SharedValue] = {}
        for name, reading in lookups.items():
            self._add(parcels, f"lookup.{name}", reading.value, _as_data, reading.value)
        for name, value in lets.items():
            if not is_small(value):
                self._add(
                    parcels, f"let.{name}", value, _as_snapshot if value is cluster else _as_data, value
                )
        if cluster is not None:
            self._add(parcels, "cluster", cluster.index, _as_snapshot, cluster)
            if cluster.usage is not None:
                self._add(parcels, "usage", cluster.usage, _as_usage, cluster.usage)
        return parcels

    def _add(
        self, parcels: dict[str, SharedValue], key: str, source: object, recipe: Recipe, value: Any
    ) -> None:
        parcel = self._latest.get(key)
        if parcel is None or parcel.source is not source:
            parcel = self._latest[key] = SharedValue(source, functools.partial(recipe, value))
        parcels[key] = parcel


def _as_data(value: Any) -> Serialized:
    try:
        return None, read_only(value)
    except BadRequest as error:  # of a let that names the job's requests; reading the let raises it
        return None, error


def _as_snapshot(snapshot: Any) -> Serialized:
    return snapshot.decode, snapshot.encode()


def _as_usage(usage: Any) -> Serialized:
    return usage.from_document, usage.document
