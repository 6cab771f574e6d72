"""Values on their way to Python workers. A large one travels only when a rule reads it, once a worker."""

import asyncio
import itertools
import pickle
from collections.abc import Callable, Mapping
from typing import Any

from jsvd.workers.readonly import read_only

_stamps = itertools.count()


def packed(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(4, "big") + body


def is_small(value: object) -> bool:
    """Whether a value is cheap enough to go with every job."""
    if type(value) is tuple:
        return len(value) <= 50 and not any(isinstance(item, tuple) or not is_small(item) for item in value)
    return value is None or isinstance(value, str | int | float)


class Parcel:
    """`recipe` gives a function and its argument, from which a worker makes the value."""

    def __init__(self, source: object, recipe: Callable[[], tuple[Callable[[Any], Any] | None, Any]]) -> None:
        self.source, self.stamp = source, next(_stamps)
        self._recipe = recipe
        self._packing: asyncio.Future[bytes] | None = None

    async def pack(self) -> bytes:
        """In a thread, so that other jobs go on."""
        if self._packing is None:
            self._packing = asyncio.get_running_loop().run_in_executor(None, lambda: packed(self._recipe()))
        return await asyncio.shield(self._packing)


class Parcels:
    """The latest parcel of each name, shared by a pool's workers. A new object makes a new parcel."""

    def __init__(self) -> None:
        self._latest: dict[str, Parcel] = {}

    def for_job(self, lookups: Mapping[str, Any], lets: Mapping[str, Any], cluster: Any) -> dict[str, Parcel]:
        values = {f"lookup.{name}": reading.value for name, reading in lookups.items()}
        values |= {f"let.{name}": value for name, value in lets.items() if not is_small(value)}
        parcels = {key: self._of_data(key, value) for key, value in values.items()}
        if cluster is not None:
            parcels["cluster"] = self._of(
                "cluster", cluster.index, lambda: (cluster.decode, cluster.encode())
            )
            if (usage := cluster.usage) is not None:
                parcels["usage"] = self._of("usage", usage, lambda: (usage.from_document, usage.document))
        return parcels

    def _of_data(self, key: str, value: object) -> Parcel:
        return self._of(key, value, lambda: (None, read_only(value)))

    def _of(self, key: str, source: object, recipe: Callable[[], Any]) -> Parcel:
        parcel = self._latest.get(key)
        if parcel is None or parcel.source is not source:
            parcel = self._latest[key] = Parcel(source, recipe)
        return parcel
