"""The cluster at one moment, and its stored form."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jsvd.cluster import model
from jsvd.cluster.cell import ClusterError
from jsvd.cluster.configuration import Configuration
from jsvd.cluster.current_usage import Usage
from jsvd.cluster.index import Index
from jsvd.cluster.occupancy import Occupancy

_FORMAT = "jsvd-cluster"
_VERSION = 1
_MAX_BYTES = 256 * 2**20
_AGAIN = "take a new one with `jsvd snapshot FILE`"


class Snapshot(Configuration):
    """The configuration, and the usage if it was read. Never changed once made."""

    # What a policy may read as `cluster.NAME`.
    taken_at: float
    engine: str | None
    engine_version: str | None
    complexes: dict[str, model.Complex]
    hosts: model.Hosts
    global_host: model.Host
    host_groups: dict[str, model.HostGroup]
    queues: dict[str, model.Queue]
    usersets: dict[str, model.Userset]
    projects: dict[str, model.Project]
    pes: dict[str, model.ParallelEnvironment]
    quotas: dict[str, model.QuotaSet]
    calendars: dict[str, model.Calendar]
    usage: Usage | None

    def __init__(self, document: Mapping[str, Any]) -> None:
        super().__init__(document)
        self._set_usage(Usage.from_document(document["usage"]) if document.get("usage") else None)
        self.index = Index(self)
        self._document = {key: value for key, value in document.items() if key != "usage"}
        self._head: bytes | None = None
        """The encoded form without the usage. It is kept because the daemon sends it to its workers, and
        encoding it again would delay jobs.
        """

    def with_usage(self, usage: Usage | None) -> Snapshot:
        """The same configuration with other usage."""
        other = copy.copy(self)
        other._set_usage(usage)
        return other

    def _set_usage(self, usage: Usage | None) -> None:
        self.usage = usage
        stored = usage.document.get("occupancy") if usage else None
        self.occupancy = Occupancy(stored, self.host_table) if stored else None
        """None also for usage that was saved without it."""

    def encode(self) -> bytes:
        if self._head is None:
            document = {"format": _FORMAT, "version": _VERSION, **self._document, "usage": None}
            self._head = _compact(document).removesuffix(b"null}")
        return self._head + _compact(self.usage and self.usage.document) + b"}\n"

    @classmethod
    def decode(cls, data: bytes, path: str | None = None) -> Snapshot:
        """Pass `path` if the data is from a file. It may have been edited, so its shape is then checked."""
        origin = path or "the data"
        try:
            document = json.loads(data)
            if not isinstance(document, dict) or document.get("format") != _FORMAT:
                raise ClusterError(f"{origin} is not a cluster snapshot: {_AGAIN}")
            if type(document["version"]) is not int:
                raise ValueError("version should be a whole number")
            if document["version"] != _VERSION:
                raise ClusterError(
                    f"{origin} is a snapshot of version {document['version']!r}, and this jsvd reads "
                    f"version {_VERSION}: upgrade jsvd, or {_AGAIN}"
                )
            if path:
                from jsvd.cluster.shape import check_shape

                check_shape(document)
            snapshot = cls(document)
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ClusterError(
                f"{origin} is damaged or is not a cluster snapshot ({problem}): {_AGAIN}"
            ) from None
        if not path and data.endswith(b'"usage":null}\n'):
            snapshot._head = data.removesuffix(b"null}\n")
        return snapshot


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def load_snapshot(path: str | os.PathLike[str]) -> Snapshot:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        fix = f"check the path, or {_AGAIN}"
        raise ClusterError(f"cannot read the snapshot {path}: {error.strerror}; {fix}") from None
    if len(data) > _MAX_BYTES:
        raise ClusterError(f"{path} is over {_MAX_BYTES >> 20} MB, too large for a snapshot: {_AGAIN}")
    return Snapshot.decode(data, str(path))


def save_snapshot(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    """Write the snapshot, replacing an existing file atomically."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{target.name}.{os.getpid()}"
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device is written, not replaced
            Path(path).write_bytes(snapshot.encode())
            return
        temporary.write_bytes(snapshot.encode())
        temporary.replace(target)
    except OSError as error:
        with suppress(OSError):
            temporary.unlink()
        problem = f"cannot write the snapshot {path}: {error.strerror}"
        raise ClusterError(f"{problem}; choose another path") from None
