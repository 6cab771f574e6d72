"""Decides which jobs to generate next. The package's docstring has the method."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from jsvd.analysis.compare.answers import REFUSAL, Trait, Trial
from jsvd.analysis.compare.axes import Axis
from jsvd.analysis.compare.docket import Docket, Walk
from jsvd.analysis.compare.jobs import Generated, Settings
from jsvd.analysis.compare.probes import behave_differently
from jsvd.analysis.compare.saved_tests import Cases
from jsvd.analysis.compare.space import Space

T = TypeVar("T")
_TRAITS_A_SUBJECT, _REFUSAL_TRAITS = 10, 80  # beyond these, another is no longer news
_TRIES_FOR_HOME = 12
_FIRST_GUESSES, _GUESSES_A_BASE, _CHANGES_A_BASE, _AXES_A_BASE, _MIXED_A_BASE = 800, 60, 70, 10, 40
_MOMENTS_A_WALK = 40
_IDLE_ROUNDS = 20  # with no new job, after which there is nothing more to try


class Search:
    def __init__(self, space: Space, docket: Docket, cases: Cases, seed: int) -> None:
        self._space, self._docket, self._cases, self._random = space, docket, cases, random.Random(seed)
        self._known: dict[tuple[str, str], set[str]] = defaultdict(set)  # the traits seen
        self._bases: list[Generated] = []
        self._waiting: list[tuple[bool, int, int]] = []  # a heap of bases: the accepted and short first
        self._best: Trial | None = None  # the fittest to be home
        self._at_home: list[tuple[str, str]] = []  # what the judges do to the home job
        self._guesses = space.guesses()
        self.guessed = 0
        self.varies_time = "at" in space.axes
        docket.on_trial = self._notice

    @property
    def guesses_left(self) -> int:
        return max(0, len(self._guesses) - self.guessed)

    def run(self) -> None:
        """Goes on until the docket raises Enough, or no new job can be made."""
        space, docket = self._space, self._docket
        home = self._find_home()
        docket.hear(home.changed(change) for change in list(space.live.values()))
        self._walk(
            [(self._fit(home, axis), axis, axis.marks[::4] + axis.marks[-1:]) for axis in self._axes()]
        )
        self._screen(home, space.queue_spellings())
        self._guess(home, _FIRST_GUESSES)
        self._screen(home, [*space.wrapped(), *space.longer_names()])
        self._walk_everything(home)
        self._try_other_times(home)
        if home not in self._bases:  # no rule applies to it, but two changes together may wake one
            self._add_base(home, refused=False)
        idle = 0
        while idle < _IDLE_ROUNDS:
            before = docket.generated
            if self._waiting:
                refused, _, position = heapq.heappop(self._waiting)
                self._vary(self._bases[position], refused)
            else:
                self._vary(self._random.choice(self._bases), refused=False)
            self._guess(home, _GUESSES_A_BASE)
            docket.hear([self._mixed(home) for _ in range(_MIXED_A_BASE)])
            idle = idle + 1 if docket.generated == before else 0

    def _notice(self, trial: Trial) -> None:
        """A job with a new trait becomes a base. Leaving out what is done at home is a trait too."""
        assert isinstance(trial.job, Generated)
        if not self._best or _rank_as_home(trial) < _rank_as_home(self._best):
            self._best = trial
        traits: list[Trait] = sorted(trial.behaviour)
        subjects = {trait[:2] for trait in traits}
        traits += [(*one, "") for one in self._at_home if one not in subjects and not trial.refusals]
        self._cases.add_traits(trial, traits)
        is_new = False
        for judge, subject, what in traits:
            known = self._known[judge, subject]
            if what not in known and len(known) < (
                _REFUSAL_TRAITS if subject == REFUSAL else _TRAITS_A_SUBJECT
            ):
                known.add(what)
                is_new = True
        if is_new and not trial.hung:
            self._space.learn((*trial.old.edits, *trial.new.edits))
            self._add_base(trial.job, refused=trial.refusals == 2)

    def _add_base(self, job: Generated, refused: bool) -> None:
        heapq.heappush(self._waiting, (refused, len(job.items), len(self._bases)))
        self._bases.append(job)

    def _find_home(self) -> Generated:
        """A plain job that both accept. Each new reason for a refusal is taken as a step toward one."""
        space = self._space
        self._docket.hear([Generated()])
        for position in range(_TRIES_FOR_HOME):
            # If one judge accepts a job and the other never does, that difference is the one to fix first.
            if position >= len(self._bases) or (self._best and self._best.refusals <= (position > 1)):
                break
            self._docket.hear(self._bases[position].changed(one) for one in list(space.live.values()))
            if self._best and self._best.refusals:
                self._screen(self._bases[position], space.admissions())
        if not self._best or not isinstance(home := self._best.job, Generated):
            return Generated()
        self._at_home = sorted({trait[:2] for trait in self._best.behaviour if trait[1] != REFUSAL})
        if home.items:  # who may use which project is a matter of pairs
            people = [one for one in space.live.values() if one.keys() <= {"user", "group"}]
            for person in people[:6] if "-P" in home.settings else ():
                self._screen(home.changed(person), space.projects())
        return home

    def _guess(self, home: Generated, count: int) -> None:
        self._screen(home, self._guesses[self.guessed : self.guessed + count])
        self.guessed += count

    def _screen(self, base: Generated, changes: Sequence[Settings]) -> None:
        """Keep the changes that matter: those that act neither like no change, nor like any other word."""
        controls = {_role(change): _with_nonsense(change) for change in changes}
        jobs = [base, *(base.changed(change) for change in (*controls.values(), *changes))] if changes else []
        behaviour = {
            trial.job: trial.behaviour for trial in self._docket.hear(dict.fromkeys(jobs), again=True)
        }
        kept: Counter[object] = Counter()
        for change in changes:
            seen = behaviour.get(base.changed(change))
            dull = (None, behaviour.get(base), behaviour.get(base.changed(controls[_role(change)])))
            if seen not in dull[: 2 if "other" in str(change) else 3] and kept[seen] < 3:
                kept[seen] += 1
                self._space.keep(change)

    def _axes(self) -> list[Axis]:
        return list(self._space.axes.values())

    def _walk_everything(self, home: Generated) -> None:
        """Every constant on every axis, and the requests again with slots to multiply them."""
        walks: list[Walk] = []
        for axis in self._axes():
            walks.append((self._fit(home, axis), axis, sorted({*axis.marks} | axis.around(axis.shown))))
            if axis.key in ("slots", "most"):
                bases = [home.changed({"pe": pe, "slots": "1"}) for pe in list(self._space.pes)[:6]]
            else:
                bases = [home.changed(self._parallel(ranged)) for ranged in (False, True) if "." in axis.key]
            walks += [(base, axis, self._few_numbers(axis)) for base in bases]
        self._walk(walks)

    def _try_other_times(self, home: Generated) -> None:
        """A rule for large jobs at night shows neither for a plain job at night nor a large one at noon."""
        if clock := self._space.axes.get("at"):
            others = [axis for axis in self._axes() if axis is not clock]
            large = [self._fit(home, axis).changed({axis.key: axis.text(axis.most)}) for axis in others]
            self._walk([(job, clock, self._few_numbers(clock)) for job in large])

    def _vary(self, base: Generated, refused: bool) -> None:
        own = base.settings
        changes = self._some(list(self._space.live.values()), _CHANGES_A_BASE)
        self._docket.hear([base.changed(change) for change in changes])
        others = [] if refused else [axis for axis in self._axes() if axis.key not in own]
        walks: list[Walk] = []
        for axis in [axis for axis in self._axes() if axis.key in own] + self._some(others, _AXES_A_BASE):
            start = self._fit(base, axis)
            if "pe" not in start.settings and "." in axis.key and self._random.random() < 0.4:
                start = start.changed(self._parallel(self._random.random() < 0.5))
            walks.append((start, axis, self._few_numbers(axis)))
        self._walk(walks)

    def _walk(self, walks: Sequence[Walk]) -> None:
        for (_, axis, _), trials in zip(walks, self._docket.walk(walks), strict=True):
            for number, trial in trials.items():
                if (above := trials.get(number + 1)) and behave_differently(trial, above):
                    axis.cuts[number] = None
                    self._cases.add_threshold(axis, number, trial, above)

    def _few_numbers(self, axis: Axis) -> list[int]:
        """The ends, and some of the thresholds already found. Bisection finds those that have moved."""
        if axis.key == "at":  # windows open and close again, so the ends tell nothing of what lies between
            return sorted(self._some(axis.marks, _MOMENTS_A_WALK))
        cuts = self._some(list(axis.cuts), 3)
        return sorted({axis.least, axis.most, self._random.choice(axis.marks), *cuts, *(n + 1 for n in cuts)})

    def _fit(self, job: Generated, axis: Axis) -> Generated:
        """With what the axis needs beside it."""
        needed: Settings = {}
        if axis.key in ("slots", "most"):
            needed = {"pe": self._parallel(False)["pe"], "slots": "1"}
        elif axis.key == "-tc":
            needed = {"tasks": "1000"}
        return Generated.of({**needed, **job.settings})

    def _parallel(self, ranged: bool) -> Settings:
        pes = list(self._space.pes) or ["smp"]
        pe = "smp" if "smp" in pes and self._random.random() < 0.6 else self._random.choice(pes)
        slots = self._random.choice((2, 3, 4))
        return {"pe": pe, "slots": str(slots), **({"most": str(slots * 2)} if ranged else {})}

    def _mixed(self, home: Generated) -> Generated:
        """A few bases, changes and numbers together. Now and then it does not start from home."""
        draw = self._random
        job = home if draw.random() < 0.9 else Generated()
        for base in self._some(self._bases, draw.randint(0, 2)):
            job = job.changed(base.settings)
        for change in self._some(list(self._space.live.values()), draw.randint(0, 3)):
            job = job.changed(change)
        if draw.random() < 0.3:
            job = job.changed(draw.choice(self._guesses))
        for axis in self._some(self._axes(), draw.randint(0, 2)):
            numbers: Iterable[int] = axis.cuts if axis.cuts and draw.random() < 0.7 else axis.marks
            near = sorted(axis.around([draw.choice(list(numbers))]))
            job = self._fit(job, axis).changed({axis.key: axis.text(draw.choice(near))})
        return job

    def _some(self, items: list[T], count: int) -> list[T]:
        return items if len(items) <= count else self._random.sample(items, count)


def _rank_as_home(trial: Trial) -> tuple[int, ...]:
    """Of equally short jobs, the one that most is done to: not an administrator's, which skips the rules."""
    return trial.refusals, trial.job.size[1], -len(trial.behaviour)


def _role(change: Settings) -> tuple[str, ...]:
    return tuple(key.partition(".")[0] for key in change)


def _with_nonsense(change: Settings) -> Settings:
    """A change of the same role, with a word that no judge knows. It is empty if the role takes no word."""
    (key, value), *rest = change.items()
    if "." in key:
        return {f"{key.partition('.')[0]}.other": value}
    takes_word = key in ("user", "group", "other-group", "pe", "command", "-P", "-q", "-N", "-A")
    return {key: "other", **dict(rest)} if takes_word else {}
