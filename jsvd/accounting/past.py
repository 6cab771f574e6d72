"""Which jobs are similar, and what the last of them used. No I/O.

Theory of operation

Jobs are of one *kind* if they have the same user, name without its digits, range of slots and hard `-l`
requests. A kind is a digest of those, so its size does not depend on what a user typed. `PastJobs` keeps the
last 40 *runs* of each kind that ended well. A *summary* is their number and the greatest of each figure.

The accounting file has a job as the policy left it, but a rule sees the job earlier. So a job's past is made
from the summaries of up to three sorts of kind:

  1. Its kind as it was submitted. Jobs ran so before the policy began to edit them.
  2. Its kind as it stands at the rule, with the defaults that the rules above gave it.
  3. The kinds that such submissions were finally accepted as, which `Outcomes` remembers. Without these, a
     rule that trims a request would never see a trimmed job, and would go on cutting by old figures.

Joining summaries takes the greatest of each figure, so it can only overstate what the last 40 jobs used.
"""

import contextlib
import functools
import re
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2b
from itertools import islice
from operator import attrgetter

from jsvd.accounting.meter import Meter, hard_lists
from jsvd.accounting.records import Run
from jsvd.job.cache import BoundedCache
from jsvd.job.draft import Draft
from jsvd.job.past import LAST, Past, PastFinder, without_digits
from jsvd.job.resources import Resources
from jsvd.job.slots import sent_range
from jsvd.job.values import Duration, Size, engine_number

MAX_KINDS = 150_000  # beyond this, those that ran longest ago are forgotten
KIND_BYTES = 16

Kind = bytes
Summary = bytes
SummaryOf = Callable[[Kind], Summary | None]

_RUN = struct.Struct("=Ifff")  # end, memory, run time, cores. A figure with no reading is _NO_READING.
_SUMMARY = struct.Struct("=BBfff")  # jobs, those with a reading of memory, and the three greatest figures
SUMMARY_BYTES = _SUMMARY.size
_NO_READING = -1.0
_FEW = 3  # runs
_MOST_CORES = 1e9

_LISTS = ("l_hard", "master_l_hard", "slave_l_hard")
_NAME_OF = attrgetter("name")  # of a Change
_new = float.__new__  # a figure needs none of the checks of Size() and Duration()
_PE = re.compile(r"(?:^| )-pe \S+ (\S+)")
_OUTCOMES_OF_A_KIND, _KINDS_OF_A_USER, _KINDS_WITH_OUTCOMES = 4, 2_000, 50_000


class Kinds:
    """Tells the kind of a job from its parameters. `resources` gives the full names of shortcuts."""

    PARAMS = frozenset(("N", "pe_min", "pe_max", *_LISTS))
    """All that a kind depends on, besides the user."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._lists = BoundedCache[str, str](4096)
        self._categories = BoundedCache[str, dict[str, str]](4096)

    def of(self, user: str, name: str, params: Mapping[str, str]) -> Kind:
        """Of `params`, only the slots and the hard requests count."""
        parts = [user, params.get("pe_min", "1"), params.get("pe_max", "1")]
        for param in _LISTS:
            text = params.get(param)
            parts.append(self._lists.get(text) or self._in_one_spelling(text) if text else "")
        rest = "\0".join(parts).encode("utf-8", "surrogatepass")
        stem = without_digits(name.encode("utf-8", "surrogatepass"))
        return blake2b(rest + b"\0" + stem, digest_size=KIND_BYTES).digest()

    def of_job(self, params: Mapping[str, str]) -> Kind:
        return self.of(params.get("USER", ""), params.get("N", ""), params)

    def of_run(self, run: Run) -> Kind:
        params = self._categories.get(run.category)
        if params is None:
            params = hard_lists(run.category)
            if pe := _PE.search(run.category):  # the range that it asked for, and not the slots that it got
                params["pe_min"] = params["pe_max"] = pe[1]
                with contextlib.suppress(ValueError):
                    params["pe_min"], params["pe_max"] = map(str, sent_range(pe[1], "server"))
            if len(run.category) < 500:
                self._categories.remember(run.category, params)
        return self.of(run.owner, run.name, params)

    def _in_one_spelling(self, text: str) -> str:
        """The engine may record `mf=2G,h_rt=1:0:0` as `h_rt=3600,mem_free=2147483648`."""
        requests = self._resources.split(text).items()
        spelled = ",".join(sorted([f"{name}={_value(value)}" for name, (_, value) in requests]))
        return self._lists.remember(text, spelled) if len(text) < 500 else spelled


def _value(text: str) -> str:
    return _short_value(text) if len(text) < 40 else text


@functools.lru_cache(4096)
def _short_value(text: str) -> str:
    try:
        # Not every digit counts, since the engine may record 1.2G in whole bytes.
        return f"{engine_number(text):.7g}"
    except ValueError:
        return text


class PastJobs:
    """The last runs of each kind that ended within `window` seconds. Learn them as they ended."""

    def __init__(self, meter: Meter, window: float) -> None:
        self.kinds, self._meter, self._window = Kinds(meter.resources), meter, window
        self._runs: dict[Kind, bytes] = {}  # padded; the kind that ran longest ago is first
        self.changed: set[Kind] | None = None
        """If this is made a set, each kind whose summary may have changed is added to it."""

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Kind]:
        return iter(self._runs)

    def learn(self, run: Run) -> None:
        """Only a run that ended well counts: one that failed may have stopped before it needed much."""
        if not (run.ended_well and run.started):
            return
        kind, memory = self.kinds.of_run(run), self._meter.memory_used(run) or _NO_READING
        cores = min(run.cpu / run.runtime, _MOST_CORES) if run.runtime else _NO_READING
        before = _unpadded(self._runs.pop(kind, b"\0"))[-(LAST - 1) * _RUN.size :]
        latest = _RUN.pack(min(int(run.ended), 2**32 - 1), memory, run.runtime, cores)
        self._runs[kind] = _padded(before + latest)
        if self.changed is not None:
            self.changed.add(kind)
        if len(self._runs) > MAX_KINDS:
            # Many at once, since finding the first key of a dictionary passes over all the deleted ones.
            for oldest in list(islice(self._runs, len(self._runs) // 100 + 1)):
                self._replace(oldest, b"")

    def expire(self, now: float) -> None:
        """Free the runs that have left the window."""
        start = now - self._window
        for kind in [kind for kind, runs in self._runs.items() if _earliest(_unpadded(runs)) < start]:
            self._replace(kind, _since(_unpadded(self._runs[kind]), start))

    def _replace(self, kind: Kind, runs: bytes) -> None:
        if runs:
            self._runs[kind] = _padded(runs)
        else:
            del self._runs[kind]
        if self.changed is not None:
            self.changed.add(kind)

    def summary(self, now: float, kind: Kind) -> Summary | None:
        runs = _unpadded(self._runs.get(kind, b"\0"))
        if runs and _earliest(runs) < now - self._window:
            runs = _since(runs, now - self._window)
        if not runs:
            return None
        figures = array("f", runs)
        memory = figures[1::4]
        measured = len(memory) - memory.count(_NO_READING)
        return _SUMMARY.pack(len(memory), measured, max(memory), max(figures[2::4]), max(figures[3::4]))

    def of(self, user: str, name: str, params: Mapping[str, str], now: float) -> Past:
        """The past of one kind alone."""
        return _past_of(self.summary(now, self.kinds.of(user, name, params)))

    def finder(self, now: float, outcomes: "Outcomes | None" = None) -> PastFinder:
        """For `Facts.past`."""
        return functools.partial(find_past, self.kinds, functools.partial(self.summary, now), outcomes)


def _padded(runs: bytes) -> bytes:
    """Their number and the runs, in one of two sizes. With forty sizes, half the memory is lost in gaps."""
    count = len(runs) // _RUN.size
    return bytes([count]) + runs.ljust((_FEW if count <= _FEW else LAST) * _RUN.size)


def _unpadded(stored: bytes) -> bytes:
    return stored[1 : 1 + stored[0] * _RUN.size]


def _earliest(runs: bytes) -> int:
    return min(array("I", runs)[::4])


def _since(runs: bytes, start: float) -> bytes:
    return b"".join([_RUN.pack(*run) for run in _RUN.iter_unpack(runs) if run[0] >= start])


class Outcomes:
    """For each kind of submission, the last few other kinds that the policy made of it.

    A user can make these up faster than jobs can run, so each user has a limited share.
    """

    def __init__(self) -> None:
        self._by_user: dict[str, dict[Kind, bytes]] = {}  # the kinds are joined, the latest first
        self._count = 0

    def of(self, user: str, submitted: Kind) -> list[Kind]:
        own = self._by_user.get(user)
        joined = own.get(submitted, b"") if own else b""
        return [joined[at : at + KIND_BYTES] for at in range(0, len(joined), KIND_BYTES)] if joined else []

    def add(self, user: str, submitted: Kind, accepted: Kind) -> bool:
        """Returns whether this is new."""
        known = self.of(user, submitted)
        if accepted == submitted or accepted in known:
            return False
        own = self._by_user.setdefault(user, {})
        self._count += own.pop(submitted, None) is None
        own[submitted] = b"".join([accepted, *known[: _OUTCOMES_OF_A_KIND - 1]])
        if len(own) > _KINDS_OF_A_USER:
            self._forget_oldest(user)
        elif self._count > _KINDS_WITH_OUTCOMES:
            self._forget_oldest(max(self._by_user, key=lambda name: len(self._by_user[name])))
        return True

    def copy(self) -> "Outcomes":
        other = Outcomes()
        other._by_user, other._count = {user: own.copy() for user, own in self._by_user.items()}, self._count
        return other

    def _forget_oldest(self, user: str) -> None:
        own = self._by_user[user]
        for kind in list(islice(own, len(own) // 10 + 1)):
            del own[kind]
            self._count -= 1
        if not own:
            del self._by_user[user]

    def __iter__(self) -> Iterator[tuple[str, Kind, Kind]]:
        """In an order in which `add` rebuilds them."""
        for user, own in self._by_user.items():
            for submitted in own:
                for accepted in reversed(self.of(user, submitted)):
                    yield user, submitted, accepted


def find_past(kinds: Kinds, summary_of: SummaryOf, outcomes: Outcomes | None, draft: Draft) -> Past:
    """Every kind that is read has the job's own user in it, whatever the rules have changed."""
    sent, params = draft.sent, draft.params
    user, submitted = sent.get("USER", ""), kinds.of_job(sent)
    similar = [submitted, *outcomes.of(user, submitted)] if outcomes else [submitted]
    if not Kinds.PARAMS.isdisjoint(map(_NAME_OF, draft.change_log)):
        similar = list({*similar, kinds.of(user, params.get("N", ""), params)})
    return _past_of(summary_of(submitted) if len(similar) == 1 else _joined(map(summary_of, similar)))


def _joined(summaries: Iterable[Summary | None]) -> Summary | None:
    found = [_SUMMARY.unpack(summary) for summary in summaries if summary]
    if not found:
        return None
    jobs, measured, *figures = zip(*found, strict=True)
    return _SUMMARY.pack(min(sum(jobs), LAST), min(sum(measured), LAST), *map(max, figures))


def _past_of(summary: Summary | None) -> Past:
    if summary is None:
        return Past(0, None, None, None, 0)
    jobs, measured, memory, runtime, cores = _SUMMARY.unpack(summary)
    return Past(
        jobs,
        None if memory < 0 else _new(Size, memory),
        None if runtime < 0 else _new(Duration, runtime),
        None if cores < 0 else (cores * 100 + 0.5) // 1 / 100,
        measured,
    )
