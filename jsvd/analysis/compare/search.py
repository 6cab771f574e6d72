"""Decides which jobs to generate next. The package's docstring has the method."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from jsvd.analysis.compare.answers import REFUSAL, Trait, Trial
from jsvd.analysis.compare.axes import Axis
from jsvd.analysis.compare.dispatcher import Dispatcher, Walk
from jsvd.analysis.compare.jobs import GeneratedJob, Settings
from jsvd.analysis.compare.probes import behave_differently
from jsvd.analysis.compare.saved_tests import CaseChooser
from jsvd.analysis.compare.space import SearchSpace

T = TypeVar("T")
_TRAITS_A_SUBJECT, _REFUSAL_TRAITS = 10, 80  # beyond these, another no longer counts as new
_TRIES_FOR_BASELINE = 12
_FIRST_GUESSES, _GUESSES_A_BASE, _CHANGES_A_BASE, _AXES_A_BASE, _MIXED_A_BASE = 800, 60, 70, 10, 40
_MOMENTS_A_WALK = 40
_IDLE_ROUNDS = 20  # with no new job, after which there is nothing more to try


class Search:
    def __init__(self, space: SearchSpace, dispatcher: Dispatcher, cases: CaseChooser, seed: int) -> None:
        self._space, self._dispatcher, self._cases, self._random = (
            space,
            dispatcher,
            cases,
            random.Random(seed),
        )
        self._known: dict[tuple[str, str], set[str]] = defaultdict(set)  # the traits seen
        self._bases: list[GeneratedJob] = []
        self._waiting: list[tuple[bool, int, int]] = []  # a heap of bases: the accepted and short first
        self._best: Trial | None = None  # the best choice so far for the baseline
        self._done_to_baseline: list[tuple[str, str]] = []  # what the policies do to the baseline
        self._guesses = space.guesses()
        self.guessed = 0
        self.varies_time = "at" in space.axes
        dispatcher.on_trial = self._learn_from

    @property
    def guesses_left(self) -> int:
        return max(0, len(self._guesses) - self.guessed)

    def run(self) -> None:
        """Goes on until the dispatcher raises JobLimitReached, or no new job can be made."""
        space, dispatcher = self._space, self._dispatcher
        baseline = self._find_baseline()
        dispatcher.try_jobs(baseline.changed(change) for change in list(space.relevant.values()))
        self._walk(
            [
                (self._with_needs(baseline, axis), axis, axis.candidates[::4] + axis.candidates[-1:])
                for axis in self._axes()
            ]
        )
        self._keep_relevant(baseline, space.queue_spellings())
        self._guess(baseline, _FIRST_GUESSES)
        self._keep_relevant(baseline, [*space.wrapped_commands(), *space.longer_names()])
        self._walk_everything(baseline)
        self._try_other_times(baseline)
        if baseline not in self._bases:  # no rule applies to it, but two changes together may make one apply
            self._add_base(baseline, refused=False)
        idle = 0
        while idle < _IDLE_ROUNDS:
            before = dispatcher.generated
            if self._waiting:
                refused, _, position = heapq.heappop(self._waiting)
                self._vary(self._bases[position], refused)
            else:
                self._vary(self._random.choice(self._bases), refused=False)
            self._guess(baseline, _GUESSES_A_BASE)
            dispatcher.try_jobs([self._random_mix(baseline) for _ in range(_MIXED_A_BASE)])
            idle = idle + 1 if dispatcher.generated == before else 0

    def _learn_from(self, trial: Trial) -> None:
        """A job with a new trait becomes a base. Leaving out what is done to the baseline is a trait too."""
        assert isinstance(trial.job, GeneratedJob)
        if not self._best or _rank_as_baseline(trial) < _rank_as_baseline(self._best):
            self._best = trial
        traits: list[Trait] = sorted(trial.behaviour)
        subjects = {trait[:2] for trait in traits}
        traits += [(*one, "") for one in self._done_to_baseline if one not in subjects and not trial.refusals]
        self._cases.add_traits(trial, traits)
        is_new = False
        for which, subject, what in traits:
            known = self._known[which, subject]
            if what not in known and len(known) < (
                _REFUSAL_TRAITS if subject == REFUSAL else _TRAITS_A_SUBJECT
            ):
                known.add(what)
                is_new = True
        if is_new and not trial.hung:
            self._space.learn((*trial.old.edits, *trial.new.edits))
            self._add_base(trial.job, refused=trial.refusals == 2)

    def _add_base(self, job: GeneratedJob, refused: bool) -> None:
        heapq.heappush(self._waiting, (refused, len(job.items), len(self._bases)))
        self._bases.append(job)

    def _find_baseline(self) -> GeneratedJob:
        """A plain job that both accept. Each new reason for a refusal is taken as a step toward one."""
        space = self._space
        self._dispatcher.try_jobs([GeneratedJob()])
        for position in range(_TRIES_FOR_BASELINE):
            # If one policy accepts a job and the other never does, that difference is the one to fix first.
            if position >= len(self._bases) or (self._best and self._best.refusals <= (position > 1)):
                break
            self._dispatcher.try_jobs(
                self._bases[position].changed(one) for one in list(space.relevant.values())
            )
            if self._best and self._best.refusals:
                self._keep_relevant(self._bases[position], space.changes_for_acceptance())
        if not self._best or not isinstance(baseline := self._best.job, GeneratedJob):
            return GeneratedJob()
        self._done_to_baseline = sorted({trait[:2] for trait in self._best.behaviour if trait[1] != REFUSAL})
        if baseline.items:  # who may use which project is a matter of pairs
            people = [one for one in space.relevant.values() if one.keys() <= {"user", "group"}]
            for person in people[:6] if "-P" in baseline.settings else ():
                self._keep_relevant(baseline.changed(person), space.projects())
        return baseline

    def _guess(self, baseline: GeneratedJob, count: int) -> None:
        self._keep_relevant(baseline, self._guesses[self.guessed : self.guessed + count])
        self.guessed += count

    def _keep_relevant(self, base: GeneratedJob, changes: Sequence[Settings]) -> None:
        """Keep the changes that matter: those that act neither like no change, nor like any other word."""
        controls = {_role(change): _with_unknown_word(change) for change in changes}
        jobs = [base, *(base.changed(change) for change in (*controls.values(), *changes))] if changes else []
        behaviour = {
            trial.job: trial.behaviour for trial in self._dispatcher.try_jobs(dict.fromkeys(jobs), again=True)
        }
        kept: Counter[object] = Counter()
        for change in changes:
            seen = behaviour.get(base.changed(change))
            ordinary = (None, behaviour.get(base), behaviour.get(base.changed(controls[_role(change)])))
            if seen not in ordinary[: 2 if "other" in str(change) else 3] and kept[seen] < 3:
                kept[seen] += 1
                self._space.keep(change)

    def _axes(self) -> list[Axis]:
        return list(self._space.axes.values())

    def _walk_everything(self, baseline: GeneratedJob) -> None:
        """Every constant on every axis, and the requests again with slots to multiply them."""
        walks: list[Walk] = []
        for axis in self._axes():
            walks.append(
                (
                    self._with_needs(baseline, axis),
                    axis,
                    sorted({*axis.candidates} | axis.around(axis.written)),
                )
            )
            if axis.key in ("slots", "most"):
                bases = [baseline.changed({"pe": pe, "slots": "1"}) for pe in list(self._space.pes)[:6]]
            else:
                bases = [
                    baseline.changed(self._parallel(ranged)) for ranged in (False, True) if "." in axis.key
                ]
            walks += [(base, axis, self._few_numbers(axis)) for base in bases]
        self._walk(walks)

    def _try_other_times(self, baseline: GeneratedJob) -> None:
        """A rule for large jobs at night shows neither for a plain job at night nor a large one at noon."""
        if clock := self._space.axes.get("at"):
            others = [axis for axis in self._axes() if axis is not clock]
            large = [
                self._with_needs(baseline, axis).changed({axis.key: axis.text(axis.most)}) for axis in others
            ]
            self._walk([(job, clock, self._few_numbers(clock)) for job in large])

    def _vary(self, base: GeneratedJob, refused: bool) -> None:
        own = base.settings
        changes = self._some(list(self._space.relevant.values()), _CHANGES_A_BASE)
        self._dispatcher.try_jobs([base.changed(change) for change in changes])
        others = [] if refused else [axis for axis in self._axes() if axis.key not in own]
        walks: list[Walk] = []
        for axis in [axis for axis in self._axes() if axis.key in own] + self._some(others, _AXES_A_BASE):
            start = self._with_needs(base, axis)
            if "pe" not in start.settings and "." in axis.key and self._random.random() < 0.4:
                start = start.changed(self._parallel(self._random.random() < 0.5))
            walks.append((start, axis, self._few_numbers(axis)))
        self._walk(walks)

    def _walk(self, walks: Sequence[Walk]) -> None:
        for (_, axis, _), trials in zip(walks, self._dispatcher.walk(walks), strict=True):
            for number, trial in trials.items():
                if (above := trials.get(number + 1)) and behave_differently(trial, above):
                    axis.thresholds[number] = None
                    self._cases.add_threshold(axis, number, trial, above)

    def _few_numbers(self, axis: Axis) -> list[int]:
        """The ends, and some of the thresholds already found. Bisection finds those that have moved."""
        if axis.key == "at":  # windows open and close again, so the ends tell nothing of what lies between
            return sorted(self._some(axis.candidates, _MOMENTS_A_WALK))
        thresholds = self._some(list(axis.thresholds), 3)
        return sorted(
            {
                axis.least,
                axis.most,
                self._random.choice(axis.candidates),
                *thresholds,
                *(n + 1 for n in thresholds),
            }
        )

    def _with_needs(self, job: GeneratedJob, axis: Axis) -> GeneratedJob:
        """The job with the settings that the axis needs, such as a PE for `slots`."""
        needed: Settings = {}
        if axis.key in ("slots", "most"):
            needed = {"pe": self._parallel(False)["pe"], "slots": "1"}
        elif axis.key == "-tc":
            needed = {"tasks": "1000"}
        return GeneratedJob.of({**needed, **job.settings})

    def _parallel(self, ranged: bool) -> Settings:
        pes = list(self._space.pes) or ["smp"]
        pe = "smp" if "smp" in pes and self._random.random() < 0.6 else self._random.choice(pes)
        slots = self._random.choice((2, 3, 4))
        return {"pe": pe, "slots": str(slots), **({"most": str(slots * 2)} if ranged else {})}

    def _random_mix(self, baseline: GeneratedJob) -> GeneratedJob:
        """A few bases, changes and numbers together. Now and then it does not start from the baseline."""
        draw = self._random
        job = baseline if draw.random() < 0.9 else GeneratedJob()
        for base in self._some(self._bases, draw.randint(0, 2)):
            job = job.changed(base.settings)
        for change in self._some(list(self._space.relevant.values()), draw.randint(0, 3)):
            job = job.changed(change)
        if draw.random() < 0.3:
            job = job.changed(draw.choice(self._guesses))
        for axis in self._some(self._axes(), draw.randint(0, 2)):
            numbers: Iterable[int] = (
                axis.thresholds if axis.thresholds and draw.random() < 0.7 else axis.candidates
            )
            near = sorted(axis.around([draw.choice(list(numbers))]))
            job = self._with_needs(job, axis).changed({axis.key: axis.text(draw.choice(near))})
        return job

    def _some(self, items: list[T], count: int) -> list[T]:
        return items if len(items) <= count else self._random.sample(items, count)


def _rank_as_baseline(trial: Trial) -> tuple[int, ...]:
    """Of equally short jobs, the one that most is done to: not an administrator's, which skips the rules."""
    return trial.refusals, trial.job.size[1], -len(trial.behaviour)


def _role(change: Settings) -> tuple[str, ...]:
    return tuple(key.partition(".")[0] for key in change)


def _with_unknown_word(change: Settings) -> Settings:
    """A change of the same role, with a word that no policy knows. It is empty if the role takes no word."""
    (key, value), *rest = change.items()
    if "." in key:
        return {f"{key.partition('.')[0]}.other": value}
    takes_word = key in ("user", "group", "other-group", "pe", "command", "-P", "-q", "-N", "-A")
    return {key: "other", **dict(rest)} if takes_word else {}
