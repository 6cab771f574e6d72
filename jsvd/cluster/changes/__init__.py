"""Applies files in qconf's formats to a reading of the cluster, and never to the cluster.

qconf has no dry run, so its checks are repeated here. `source` reads a file's lines, `values` checks single
values, and `objects`, `quota_sets` and `complexes` each apply one format to the *records*, which are what
`jsvd.cluster.read` has before the hosts are grouped. tests/cell/test_changes.py compares them with qconf.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from jsvd.cluster import read
from jsvd.cluster.cell import Cell
from jsvd.cluster.changes import complexes, objects, quota_sets
from jsvd.cluster.changes.source import Source
from jsvd.cluster.changes.values import Values
from jsvd.cluster.snapshot import Snapshot


def changed_snapshot(cell: Cell, paths: Sequence[Path]) -> tuple[Snapshot, list[str]]:
    """The cluster as it would be after qconf had loaded each file in turn, and a sentence on each change.

    The usage is that of the cluster as it is.
    """
    sources = [Source(path) for path in paths]
    records = read.read_records(cell)
    done = [f"{source.path}: {text}" for source in sources for text in _apply(source, Values(cell, records))]
    return read.snapshot_from(records).with_usage(read.read_usage(cell)), done


def _apply(source: Source, values: Values) -> list[str]:
    keys = {line.key for line in source.lines}
    if source.lines[0].key.startswith("{"):
        return quota_sets.apply(source, values)
    if complexes.is_table(source):
        return complexes.apply(source, values)
    for key, kind in objects.KINDS.items():
        if key in keys:
            return objects.apply(source, values, kind)
    raise source.lines[0].refused(
        "this is not a queue, quota set, parallel environment, host, host group, userset or list of "
        "complexes. Start from the output of qconf -sq, -srqs, -sp, -se, -shgrp, -su or -sc."
    )
