"""Chooses a few jobs that show what OLD does, and writes them as a table for `jsvd test`."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from jsvd.analysis.compare import probes
from jsvd.analysis.compare.answers import Trait, Trial
from jsvd.analysis.compare.axes import Axis
from jsvd.analysis.compare.jobs import USER, RecordedJob, TypedJob
from jsvd.analysis.compare.pair import PolicyPair
from jsvd.analysis.process_pool import ProcessPool
from jsvd.job.text import show

_BRANCHES, _THRESHOLDS = 60, 20
_NOT_UTF8 = re.compile("[\ud800-\udfff]")  # TOML has no way to write such bytes


class CaseChooser:
    """The shortest job for each trait of OLD, and the jobs on both sides of each of its thresholds."""

    def __init__(self, shortcuts: Iterable[str]) -> None:
        """`shortcuts` are the site's own, which `jsvd test` would not know for a JSV alone."""
        self._shortcuts = {f"{before}{name}=" for name in shortcuts for before in " ,"}
        self._by_trait: dict[Trait, Trial] = {}
        self._thresholds: dict[tuple[str, frozenset[str]], tuple[Trial, Trial]] = {}

    def add_traits(self, trial: Trial, traits: Iterable[Trait]) -> None:
        if not _is_usable(trial):
            return
        size = trial.job.size
        for trait in traits:
            known = self._by_trait.get(trait)
            if trait[0] == "old" and (size < known.job.size if known else len(self._by_trait) < 1000):
                self._by_trait[trait] = trial

    def add_threshold(self, axis: Axis, number: int, below: Trial, above: Trial) -> None:
        changed = frozenset(str(trait) for trait in below.behaviour ^ above.behaviour if trait[0] == "old")
        if below.old.refused != above.old.refused:  # whatever else is done to the job that is accepted
            changed = frozenset((*below.old.refusers, *above.old.refusers))
        # A threshold that is no round number may move with the clock.
        is_round = any(one % axis.units[-2] == 0 or one in axis.candidates for one in (number, number + 1))
        if changed and is_round and _is_usable(below) and _is_usable(above):
            known = self._thresholds.get((axis.key, changed))
            if not known or below.job.size < known[0].job.size:
                self._thresholds[axis.key, changed] = below, above

    def chosen(self, pool: ProcessPool) -> list[Trial]:
        """Without those to which OLD does not always give the same answer."""
        branches = sorted(_distinct(self._by_trait.values()), key=lambda trial: trial.job.size)
        thresholds = sorted(self._thresholds.values(), key=lambda sides: sides[0].job.size)
        trials = _distinct([*branches[:_BRANCHES], *(one for two in thresholds[:_THRESHOLDS] for one in two)])
        trials = [one for one in trials if not any(name in one.job.line for name in self._shortcuts)]
        trials = [one for one in trials if not _NOT_UTF8.search("".join(_case(one, None)))]
        inconsistent = pool.run(probes.which_is_inconsistent, [(trial, 4) for trial in trials])
        return [trial for trial, which in zip(trials, inconsistent, strict=True) if which != "old"]


def _is_usable(trial: Trial) -> bool:
    """A recorded job has no exact line. `jsvd test` fails a case in which a rule fails."""
    return not isinstance(trial.job, RecordedJob) and all(how != "error" for _, how in trial.old.outcomes)


def _distinct(trials: Iterable[Trial]) -> list[Trial]:
    return list({(trial.job.line, trial.job.circumstances): trial for trial in trials}.values())


def table_text(trials: list[Trial], pair: PolicyPair, path: Path, cluster_path: Path | None) -> str:
    """`path` is where the table will be. The wording of a refusal is left out, as it is no difference."""
    old = pair.both[0]
    usual_time = trials[0].circumstances.at
    lines = [f"# What {_text(old.policy.path.name)} does, as `jsvd compare` found it.", "version = 1"]
    for key, named in (("policy", old.policy.path), ("cluster", cluster_path)):
        if named:
            lines.append(f"{key} = {_text(os.path.relpath(named, path.resolve().parent))}")
    lines += ["", "[defaults]", f"at = {_moment(usual_time)}", f"side = {_text(pair.side)}"]
    lines += ["second_pass = false", *(f"lookup.{_text(name)}.loaded = false" for name in old.lookup_errors)]
    for trial in trials:
        lines += ["", "[[case]]", *_case(trial, None if pair.has_jsv else usual_time)]
    return "\n".join(lines) + "\n"


def _case(trial: Trial, usual_time: float | None) -> Iterator[str]:
    (user, groups, at), answer = trial.circumstances, trial.old
    yield f"qsub = {_text(trial.job.line)}"
    if user != USER:
        yield f"user = {_text(user)}"
    if groups != (user,):
        yield f"groups = {_text(groups)}"
    if usual_time and at != usual_time:
        yield f"at = {_moment(at)}"
    if isinstance(trial.job, TypedJob) and trial.job.script:
        yield f"script = {_text(trial.job.script)}"
    yield f"verdict = {_text(answer.verdict)}"
    if removed := [edit.field for edit in answer.edits if edit.after in (None, ())]:
        yield f"removed = {_text(removed)}"
    for field, _, after in answer.edits:
        if field not in removed:
            key = field if field.replace(".", "_", 1).isidentifier() and field.isascii() else _text(field)
            yield f"edits.{key} = {_text(after if isinstance(after, tuple) else show(after))}"


def _moment(stamp: float | None) -> str:
    return _text(show(datetime.fromtimestamp(stamp or 0)))


def _text(value: object) -> str:
    """TOML reads JSON's strings and lists."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
