"""An accounting file that grows all the time, and is rotated in every round.

No record may be missed or counted twice, whichever process was killed meanwhile.
"""

import contextlib
import re
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

from bench.soak.policy import MEMORY_USED, USERS
from tests.rig import past
from tests.rig.cell import Cell
from tests.rig.common import ROOT, wait_for

_REQUESTS = "-l h_rt=7200,h_vmem=2G -pe smp 4"  # those of the submitters' jobs, so that these are their past


class Accounting:
    def __init__(self, cell: Cell, path: Path) -> None:
        self._cell, self._path = cell, path
        self._qwhy = shutil.copy(ROOT / "qwhy", cell.root)  # where every user can reach it
        self._written: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()

    def run(self, number: int, stopping: threading.Event) -> None:
        self._write()
        self._rotate(number)
        while not stopping.wait(0.1):
            self._write()

    def _write(self) -> None:
        """In two parts, so that the daemon may find half a line. Each user also has a name of their own."""
        text = ""
        for count, user in enumerate(USERS, 3):
            for name in ("bulk1s2n3", f"work-of-{user}"):
                figures = {"memory": MEMORY_USED[user] << 20, "end": int(time.time()), "slots": 4}
                text += past.lines(count, user, name, _REQUESTS, **figures)
                self._written[user] += count
        for part in (text[:-50], text[-50:]):
            past.append(self._path, part)
            time.sleep(0.01)
        self.counts["records"] = self._written.total()

    def _rotate(self, number: int) -> None:
        old = self._path.with_name(f"{self._path.name}.{number}")
        if number % 2:
            shutil.copy(self._path, old)
            self._path.write_text("")
        else:
            self._path.rename(old)
        self.counts["rotations by copying" if number % 2 else "rotations by renaming"] += 1

    def check(self) -> None:
        told: dict[str, int] = {}

        def agrees() -> bool:
            for user in (user for user in USERS if told.get(user) != self._written[user]):
                answer = self._cell.run(self._qwhy, "--usage", user=user).stdout
                if found := re.search(r"([\d,]+) jobs of yours ended", answer):
                    told[user] = int(found[1].replace(",", ""))
            time.sleep(0.1)
            return told == self._written

        with contextlib.suppress(TimeoutError):
            wait_for(agrees, seconds=75)  # a child that is killed again and again is replaced ever later
        assert told == self._written, f"qwhy --usage counts {told}, and the accounting has {self._written}"
