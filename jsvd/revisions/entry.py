"""What is stored when a policy comes into force: an entry of the log, and the policy's files."""

import gzip
import io
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgpack
from pydantic import Field

from jsvd.job.errors import JsvdError

FILES_LIMIT = 64 << 20  # for all the files of one revision, uncompressed

# "fallback": the daemon started from this revision, because the policy's file did not load.
LoadReason = Literal["start", "reload", "rollback", "fallback"]
PolicyFiles = Mapping[Path, bytes]  # as `Policy.files`


class RevisionError(JsvdError):
    """A revision cannot be found, read or stored."""


class LoadedBy(NamedTuple):
    """Who put a policy in force. The sender of a signal is not known."""

    uid: int | None = None
    user: str | None = None
    sudo_user: str | None = None  # as the command reported it


class RevisionEntry(NamedTuple):
    """A policy came into force, and stayed until the next entry."""

    revision: str
    at: Annotated[float, Field(ge=0, lt=2**33)]
    how: LoadReason
    by: LoadedBy
    rules: int
    files: int
    # The file that the daemon reloads, and its settings when it last loaded. A start needs them if it breaks.
    policy: str
    socket: str
    metrics: str
    origin: int | None = None  # for a rollback or a fallback, the entry that first loaded these files


RevisionLog = dict[int, RevisionEntry | None]  # by number, oldest first; None if it cannot be read


def pack_files(files: PolicyFiles) -> bytes:
    plain = msgpack.packb([(os.fsencode(path), content) for path, content in files.items()])
    if len(plain) > FILES_LIMIT:
        raise RevisionError(f"its files are over the limit of {FILES_LIMIT >> 20} MiB")
    return gzip.compress(plain, 6, mtime=0)


def unpack_files(packed: bytes) -> PolicyFiles:
    """gzip's checksum shows any damage."""
    if not packed:
        raise RevisionError(
            f"its files are not stored, as happens when they are over {FILES_LIMIT >> 20} MiB"
        )
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(FILES_LIMIT + 1)
        return {Path(os.fsdecode(path)): content for path, content in msgpack.unpackb(plain)}
    except (OSError, EOFError, zlib.error, ValueError, TypeError):
        raise RevisionError("its stored files are damaged") from None
