"""Kills, reloads, rollbacks and full disks. After each, the right policy must be in force."""

import contextlib
import os
import random
import re
import signal
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from bench.soak.policy import policy_text
from tests.rig.cell import Cell
from tests.rig.common import descendants
from tests.rig.daemon import Daemon

Phase = Literal["kills", "reloads", "steady"]


class Faults:
    def __init__(self, cell: Cell, daemon: Daemon, accounting: Path) -> None:
        self._cell, self._daemon, self._accounting = cell, daemon, accounting
        self._random = random.Random(1)
        self._ballast = daemon.state_dir / "ballast"
        self.done: Counter[str] = Counter()
        self._in_file = self._in_force = 0
        self._after_restart = {0}  # more than one only while a change could not be stored
        self._generations: dict[str, int] = {}  # by revision
        self.were_in_force: set[int] = set()

    def run(self, phase: Phase, stopping: threading.Event) -> None:
        """One about every half second. The disk is left with room."""
        acts: list[Callable[[], bool]] = [self.kill_shim, self.fill_disk]
        if phase != "steady":
            acts += [self.reload, self.bad_reload, self.roll_back]
        if phase == "kills":
            acts += [self.kill_daemon, self.kill_child]
        self.were_in_force = {self._in_force}
        while not stopping.wait(self._random.uniform(0.2, 0.8)):
            act = min(self._random.sample(acts, 2), key=lambda act: self.done[act.__name__])  # the rarer
            self.done[act.__name__] += act()
        self._ballast.unlink(missing_ok=True)

    def kill_daemon(self) -> bool:
        self._daemon.stop(signal.SIGKILL)
        self._daemon.start()
        self._expect(self._after_restart, "a restart")
        return True

    def kill_child(self) -> bool:
        return self._kill_one(self._daemon.process.pid, "cmdline", "jsvd")

    def kill_shim(self) -> bool:
        return self._kill_one(self._cell.pid, "comm", "jsvshim")

    def _kill_one(self, parent: int, file: str, word: str) -> bool:
        with contextlib.suppress(OSError, IndexError):
            pids = [pid for pid in descendants(parent) if word in Path(f"/proc/{pid}/{file}").read_text()]
            os.kill(self._random.choice(pids), signal.SIGKILL)
            return True
        return False

    def reload(self) -> bool:
        self._in_file += 1
        self._daemon.policy.write_text(policy_text(self._in_file, self._accounting))
        result = self._control("reload")
        assert result["reloaded"], result
        self._generations[result["revision"]] = self._in_file
        self._changed_to(self._in_file, result["warnings"], "a reload")
        return True

    def bad_reload(self) -> bool:
        good = self._daemon.policy.read_text()
        self._daemon.policy.write_text(good.replace("site.py:mark", "site.py:gone"))
        assert not self._control("reload")["reloaded"], "a broken policy was loaded"
        self._daemon.policy.write_text(good)
        self._expect({self._in_force}, "a reload that failed")
        return True

    def roll_back(self) -> bool:
        logged = [entry["revision"] for entry in self._control("policy-log", limit=20)["entries"]]
        earlier = [one for one in logged if self._generations.get(one, self._in_force) != self._in_force]
        if not earlier:
            return False
        revision = self._random.choice(earlier)
        result = self._control("rollback", name=revision)
        assert result["rolled_back"], result
        self._changed_to(self._generations[revision], result["warnings"], "a rollback")
        return True

    def fill_disk(self) -> bool:
        if self._ballast.exists():
            self._ballast.unlink()
            return False
        with contextlib.suppress(OSError), self._ballast.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 16)):
                pass
        return True

    def _control(self, command: str, **arguments: object) -> dict:
        with self._daemon.connect() as client:
            succeeded, result = client.control(command, **arguments)
        assert succeeded, result
        return result

    def _changed_to(self, generation: int, warnings: list[str], cause: str) -> None:
        is_stored = not any("not stored yet" in warning for warning in warnings)
        self._after_restart = {generation} | (set() if is_stored else self._after_restart | {self._in_file})
        self._expect({generation}, cause)

    def _expect(self, generations: set[int], cause: str) -> None:
        """The job is one of a burst, so that it needs no worker, which may just have been killed."""
        reply = self._daemon.verify(ac="tag=burst")
        found = re.search(r"[ ,]generation=(\d+)", " ".join(reply.lines))
        assert found and int(found[1]) in generations, f"after {cause}, {generations} should judge: {reply}"
        self._in_force = int(found[1])
        self.were_in_force.add(self._in_force)
