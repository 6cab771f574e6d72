"""Whether the memory and the open files of the daemon, its children and the shims stay flat.

A process that is replaced starts afresh, and would hide a leak. So each is compared only with itself.
"""

import contextlib
import os
import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tests.rig.common import descendants

_GROWTH_MB, _MORE_FILES, _MORE_CHILDREN = 1.5, 8, 4
_FEWEST_SAMPLES = 4
_MUST_BE_SEEN = (
    "jsvd.daemon.usage_child",
    "jsvd serve",
    "jsvd.history.writer",
    "jsvd.workers.python_child",
    "all shims",
)


class _Sample(NamedTuple):
    megabytes: float  # its own, resident or swapped out, without mapped files
    files: float


def _sample(pid: int) -> _Sample:
    status = Path(f"/proc/{pid}/status").read_text()
    kilobytes = sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status)))
    return _Sample(kilobytes * 1024 / 1e6, len(os.listdir(f"/proc/{pid}/fd")))


def _name(pid: int) -> str:
    words = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
    return found[0] if (found := re.search(r"jsvd serve|jsvd(\.\w+)+", words)) else words[:40]


def _early_and_late(series: list[float]) -> tuple[float, float]:
    third = max(1, len(series) // 3)
    return statistics.median(series[:third]), statistics.median(series[-third:])


class Memory:
    def __init__(self) -> None:
        self._series: dict[tuple[str, int], list[_Sample]] = defaultdict(list)
        self._children: list[float] = []

    def sample(self, daemon: int, qmaster: int) -> None:
        children, shims = descendants(daemon), []
        self._children.append(len(children))
        for pid in [daemon, *children]:
            with contextlib.suppress(OSError):
                name, sample = _name(pid), _sample(pid)
                self._series[name, pid].append(sample)
        for pid in descendants(qmaster):
            with contextlib.suppress(OSError):
                shims.append(_sample(pid))
        self._series["all shims", 0].append(_Sample(*map(sum, zip(_Sample(0, 0), *shims, strict=True))))

    def check(self) -> None:
        """Prints the figures. A process's first sample is left out, since it may have been warming up."""
        lasting = {key: series[1:] for key, series in self._series.items() if len(series) > _FEWEST_SAMPLES}
        grown = []
        for (name, _), series in sorted(lasting.items()):
            megabytes, files = (_early_and_late([*column]) for column in zip(*series, strict=True))
            figures = "{:.1f} to {:.1f} MB, {:.0f} to {:.0f} open files".format(*megabytes, *files)
            print(f"{name}: {figures}, over {len(series)} rounds")
            if megabytes[1] > megabytes[0] + _GROWTH_MB or files[1] > files[0] + _MORE_FILES:
                grown.append(f"{name} ({' '.join(f'{one.megabytes:.1f}/{one.files}' for one in series)})")
        assert not grown, f"these grew (MB/files, by round): {', '.join(grown)}"
        early, late = _early_and_late(self._children)
        assert late <= early + _MORE_CHILDREN, f"the daemon's children grew from {early} to {late}"
        missing = {*_MUST_BE_SEEN} - {name for name, _ in lasting}
        assert not missing, f"these did not live long enough to be measured: {missing}"
