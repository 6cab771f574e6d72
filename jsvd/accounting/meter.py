"""Says what a run asked for and what it used, in a site's terms. No I/O."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Literal, NamedTuple

from jsvd.accounting.records import Run
from jsvd.job.cache import BoundedCache
from jsvd.job.draft import Complex
from jsvd.job.resources import STOCK, Resources
from jsvd.job.values import engine_number

Measure = Literal["maxvmem", "rss"]
TIME_LIMITS = ("h_rt", "s_rt")  # the first of these that a job has is the run time that it asked for
# The engine multiplies these limits by a job's slots on a host, whether or not they are consumable.
_LIMITS = ("h_vmem", "s_vmem", "h_rss", "s_rss", "h_data", "s_data")
_MOST = 2.0**60  # a larger request, like INFINITY, asks for no amount


class Asked(NamedTuple):
    """What a job asked for. None is no request."""

    memory: float | None  # bytes, for the whole job
    runtime: float | None  # seconds


def hard_lists(category: str) -> dict[str, str]:
    """A category's hard -l lists, by the job parameter that holds each, such as `master_l_hard`."""
    lists: dict[str, str] = {}
    words, param, hard = category.split(), "l_hard", True
    for word, value in zip(words, [*words[1:], ""], strict=False):
        if word == "-scope":
            param = "l_hard" if value == "global" else f"{value}_l_hard"
        elif word in ("-hard", "-soft"):
            hard = word == "-hard"
        elif word == "-l" and hard:
            lists[param] = f"{lists[param]},{value}" if param in lists else value
    return lists


def is_per_slot(memory: str, complexes: Mapping[str, Complex] | None) -> bool:
    """Whether a job gets that resource's amount for each slot. Yes, if nothing is known of it."""
    if not complexes or memory not in complexes:
        return True
    consumable = complexes[memory].consumable
    return consumable == "YES" or (consumable == "NO" and memory in _LIMITS)


class Meter:
    def __init__(
        self,
        resources: Resources = STOCK,
        memory: str = "h_vmem",
        measure: Measure = "maxvmem",
        per_slot: bool = True,
    ) -> None:
        self.resources, self.measure, self.per_slot = resources, measure, per_slot
        self.memory = resources.shortcuts.get(memory, memory)
        self._reading = attrgetter(measure)
        self._asked = BoundedCache[tuple[str, int], Asked](20_000)

    def memory_used(self, run: Run) -> float | None:
        """The whole job's greatest use, in bytes. None is no reading."""
        return self._reading(run) or None

    def asked(self, run: Run) -> Asked:
        key = run.category, run.slots
        asked = self._asked.get(key)
        if asked is None:
            asked = self.asked_in(hard_lists(run.category), run.slots)
            if len(run.category) < 1000:
                self._asked.remember(key, asked)
        return asked

    def asked_in(self, lists: Mapping[str, str], slots: int) -> Asked:
        """For a job with these parameters, of which only the hard -l lists are read."""
        every, master, slave = (
            self.resources.split(lists.get(param, ""))
            for param in ("l_hard", "master_l_hard", "slave_l_hard")
        )
        master, slave = every | master, every | slave
        memory = _amount(master, self.memory)
        if self.per_slot and slots > 1:
            each = _amount(slave, self.memory)
            memory = memory + each * (slots - 1) if memory and each else None
        return Asked(memory, next(filter(None, (_amount(master, name) for name in TIME_LIMITS)), None))


def _amount(requests: Mapping[str, tuple[str, str]], name: str) -> float | None:
    try:
        amount = engine_number(requests[name][1])
    except (KeyError, ValueError):
        return None
    return amount if 1 < amount < _MOST or (amount == 1 and name in TIME_LIMITS) else None
