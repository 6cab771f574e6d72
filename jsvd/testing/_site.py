"""Checks qsub lines against a policy, with no daemon and no cluster."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from jsvd.analysis.engine import engine_of, refusal_after
from jsvd.analysis.jsv_policy import is_jsv, policy_of_jsv
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.analysis.scripts import read_script
from jsvd.expression.kinds import freeze
from jsvd.expression.meaning import as_time
from jsvd.job.draft import Draft
from jsvd.job.job import Job
from jsvd.job.past import Past, PastFinder
from jsvd.job.qsub import QmasterRefusal, QsubError, Submitter, parse_qsub
from jsvd.job.text import suggest
from jsvd.job.values import Duration, Size
from jsvd.job.verdicts import REFUSALS, Side, Verdict
from jsvd.lookups.fetch import Fetcher
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts, LookupReading
from jsvd.policy.load import load_policy
from jsvd.policy.options import split_names
from jsvd.protocol.encode import refusal_text
from jsvd.rules import BUILTINS

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot


@dataclass(frozen=True)
class Lookup:
    """What a lookup holds for one submission. With no `value`, its real file or command is read."""

    value: Any = None
    age: float | str = 0
    loaded: bool = True


class Outcome:
    """What the policy did to a job; for a policy in audit mode, what it would do if enforced."""

    def __init__(self, decision: Decision, facts: Facts, site: Site) -> None:
        self._decision, self._facts, self._site = decision, facts, site
        results = decision.results
        self.verdict: Verdict = decision.verdict
        """accept, correct, reject or defer."""
        self.message: str = refusal_text(decision.verdict, decision.reasons) if decision.reasons else ""
        """What the submitter reads."""
        self.reasons: list[str] = decision.reasons
        self.job: Job = Job(decision.draft.as_if_submitted())
        """The job as the rules left it."""
        self.edits: dict[str, Any] = {edit.field: edit.after for edit in decision.edits()}
        """The new value of each field that changed, such as `l.h_rt`."""
        self.rules: dict[str, str] = {one.rule: one.outcome for one in results if one.outcome != "unreached"}
        """What each rule that was reached did, audit rules included."""
        self.notes: list[str] = [text for one in results for text in one.notes + one.logs + one.details]
        self.errors: dict[str, str] = {result.rule: result.error for result in results if result.error}

    def again(self) -> Outcome:
        """Submit the job as the rules left it. A sound policy now accepts it unchanged."""
        return self._site._decide(self._decision.draft.as_if_submitted(), self._facts)

    def __repr__(self) -> str:
        return f"<Outcome {self.verdict}: {self.message or self.edits}>"


class Site:
    """A loaded policy that checks qsub lines. `cluster` is a file that `jsvd snapshot` wrote.

    Raises PolicyError for a mistake in the policy, and ClusterError if the snapshot cannot be read.

    As a context manager it keeps the policy's workers running; otherwise they start for each submission.
    """

    def __init__(self, policy: str | os.PathLike[str], cluster: str | os.PathLike[str] | None = None) -> None:
        path = Path(policy)
        self._policy = policy_of_jsv(path) if is_jsv(path) else load_policy(path, BUILTINS)
        self._evaluator = OfflineEvaluator(self._policy)
        self._entered = False
        self._fetched: dict[str, Any] = {}
        self._cluster: Snapshot | None = None
        if cluster is not None:
            from jsvd.cluster.snapshot import load_snapshot

            self._cluster = load_snapshot(Path(cluster))
        self._dialect, self._complexes = engine_of(self._policy, self._cluster)

    def __enter__(self) -> Self:
        self._evaluator.__enter__()
        self._entered = True
        return self

    def __exit__(self, *error: object) -> None:
        self._entered = False
        self._evaluator.__exit__(*error)

    def submit(
        self,
        line: str | Sequence[str],
        *,
        user: str = "user",
        groups: Sequence[str] = (),
        at: str | datetime | None = None,
        side: Side = "server",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        script: str | None = None,
        lookups: Mapping[str, Lookup] | None = None,
        repeat: int = 1,
        past: Past | None = None,
    ) -> Outcome:
        """Check one qsub line. Raises QsubError if qsub would refuse it, and ValueError if a lookup fails.

        `groups` has the primary first. `env` is the submitter's environment, for -V and -v. `script` is
        the text of the job's script; else a file of its name beside the policy is read, if there is one.
        With `repeat`, the job is submitted that many times, and the outcome is the last one's.
        `past` is what every rule reads as that; by default it is absent.
        """
        policy, now = self._policy, as_time(at or datetime.now())
        groups = tuple(split_names([groups]) if isinstance(groups, str) else groups) or (user,)
        notes: list[str] = []
        where = cwd or f"/home/{user}", env or {}
        who = Submitter(user, groups[0], now, side, *where, self._read, script, notes.append, self._complexes)
        facts = Facts(now.timestamp(), groups, self._readings(lookups or {}, now.timestamp()), self._cluster)
        facts.past = _always(past) if past else None
        argv = _shell_words(line) if isinstance(line, str) else line
        try:
            draft, refusal = parse_qsub(argv, who, policy.resources, self._dialect), None
        except QmasterRefusal as error:
            draft, refusal = error.draft, str(error)
        outcome = self._decide(draft, facts, repeat if side == "server" else 1)
        outcome.notes += notes
        refusal = refusal or refusal_after(outcome._decision, self._complexes)
        if refusal and outcome.verdict not in REFUSALS:  # otherwise the job is refused either way
            raise QsubError(refusal)
        return outcome

    def _decide(self, draft: Draft, facts: Facts, repeat: int = 1) -> Outcome:
        with nullcontext(self._evaluator) if self._entered else self._evaluator as evaluator:
            for number in range(2, repeat + 1):
                evaluator.decide(draft.as_if_submitted(), facts).commit(facts)
                params = draft.params | {"JOB_ID": str(number)}
                draft = Draft(params, draft.env, draft.resources, draft.dialect)
            return Outcome(evaluator.decide(draft, facts, explaining=True), facts, self)

    def _read(self, name: str) -> str | None:
        try:
            return read_script(self._policy.path.parent / name)
        except OSError:
            return None

    def _readings(self, given: Mapping[str, Lookup], now: float) -> dict[str, LookupReading]:
        declared = self._policy.lookups
        for name in given.keys() - declared.keys():
            raise ValueError(f"the policy has no [lookup.{name}].{suggest(name, declared)}")
        readings = {}
        for name in declared:
            if (state := given.get(name, Lookup())).loaded:
                value = self._fetch(name) if state.value is None else freeze(state.value)
                readings[name] = LookupReading(value, now - float(Duration(state.age)))
        return readings

    def _fetch(self, name: str) -> Any:
        if name not in self._fetched:
            fetcher = Fetcher(self._policy.lookups[name], self._policy.path.absolute().parent)
            try:
                self._fetched[name] = fetcher.fetch()
            except ValueError as error:
                message = f"lookup {name} cannot be read ({error}): give the test a value for it."
                self._fetched[name] = ValueError(message)
        if isinstance(value := self._fetched[name], ValueError):
            raise value
        return value


def _always(given: Past) -> PastFinder:
    """A test may write an amount as text, and need not say how many of the jobs were measured."""
    memory = None if given.memory is None else Size(given.memory)
    runtime = None if given.runtime is None else Duration(given.runtime)
    measured = given.measured if given.measured is not None else 0 if memory is None else given.jobs
    past = Past(given.jobs, memory, runtime, given.cores, measured)
    return lambda draft: past


def _shell_words(line: str) -> list[str]:
    """A backslash before a line break joins the lines, as in a command pasted from a shell."""
    try:
        return shlex.split(line.replace("\\\n", ""))
    except ValueError as error:
        raise QsubError(f"Cannot read {line[:80]!r}: {error}.") from None
