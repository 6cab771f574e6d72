"""Applies files in qconf's formats to a reading of the cluster, and never to the cluster.

qconf has no dry run, so its checks are repeated here. `qconf_file` reads a file's lines, `values` checks
single values, and `objects`, `quota_sets` and `complexes` each apply one format to the *records*, which are
what `jsvd.cluster.read` has before the hosts are grouped. tests/cell/test_changes.py compares them with
qconf.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from jsvd.cluster import read
from jsvd.cluster.cell import Cell
from jsvd.cluster.changes import complexes, objects, quota_sets
from jsvd.cluster.changes.qconf_file import QconfFile
from jsvd.cluster.changes.values import ValueChecker
from jsvd.cluster.snapshot import Snapshot


def changed_snapshot(cell: Cell, paths: Sequence[Path]) -> tuple[Snapshot, list[str]]:
    """The cluster as it would be after qconf had loaded each file in turn, and a sentence on each change.

    The usage is that of the cluster as it is.
    """
    files = [QconfFile(path) for path in paths]
    records = read.read_records(cell)
    done = [f"{file.path}: {text}" for file in files for text in _apply(file, ValueChecker(cell, records))]
    return read.snapshot_from(records).with_usage(read.read_usage(cell)), done


def _apply(file: QconfFile, checker: ValueChecker) -> list[str]:
    keys = {line.key for line in file.lines}
    if file.lines[0].key.startswith("{"):
        return quota_sets.apply(file, checker)
    if complexes.is_table(file):
        return complexes.apply(file, checker)
    for key, kind in objects.OBJECT_TYPES.items():
        if key in keys:
            return objects.apply(file, checker, kind)
    raise file.lines[0].error(
        "this is not a queue, quota set, parallel environment, host, host group, userset or list of "
        "complexes. Start from the output of qconf -sq, -srqs, -sp, -se, -shgrp, -su or -sc."
    )
