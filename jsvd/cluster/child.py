"""The process in which the daemon reads its cell: `python -m jsvd.cluster.child SUBJECT CELL`.

SUBJECT is `configuration` or `usage`, and CELL a Cell's fields as JSON. It prints the encoded snapshot or the
usage as JSON; or, with exit status 1, the error on stderr.
"""

from __future__ import annotations

import json
import sys

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.read import read_snapshot, read_usage


def _main(subject: str, fields: str) -> None:
    cell = Cell(**json.loads(fields))
    try:
        if subject == "usage":
            sys.stdout.write(json.dumps(read_usage(cell).document))
        else:
            sys.stdout.buffer.write(read_snapshot(cell, usage=False).encode())
    except ClusterError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main(*sys.argv[1:])
