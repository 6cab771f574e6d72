"""Runs one job through both policies."""

import contextlib
import functools
import logging
import math
import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Self

from jsvd.analysis.compare import answers
from jsvd.analysis.compare.answers import NO_ANSWER, OLD_AND_NEW, Answer, Cause, Trial
from jsvd.analysis.compare.jobs import AnyJob, Circumstances, GeneratedJob, RecordedJob, TypedJob
from jsvd.analysis.engine import engine_of, missing_objects
from jsvd.analysis.jsv_policy import ENGINE_TIMEOUT, jsv_rules
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.cluster.snapshot import Snapshot
from jsvd.job.draft import Draft
from jsvd.job.qsub import QsubError, Submitter, parse_qsub
from jsvd.job.resources import Resources
from jsvd.job.verdicts import Side
from jsvd.lookups.fetch import fetch_all
from jsvd.lookups.users import find_user
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts, LookupReading
from jsvd.policy.policy import Policy
from jsvd.protocol.encode import refusal_text

_WROTE_TO_STDERR = "it wrote to stderr, for which Grid Engine itself refuses the job"
_CLOCK_LAG = 0.02  # seconds for which C's time(), and so a JSV, may still give the second before
host_user = functools.lru_cache(4096)(find_user)


class ComparedPolicy:
    """OLD or NEW. Its lookups are read once, and its counters are empty for every job."""

    def __init__(self, policy: Policy, timeout: float) -> None:
        self.policy = policy = replace(policy, rules=[replace(rule) for rule in policy.rules])
        self.jsvs = {rule.name: rule for rule in jsv_rules(policy)}
        readings, self.lookup_errors = fetch_all(policy, 0)
        self.lookups = {name: reading.value for name, reading in readings.items()}
        self.evaluator = OfflineEvaluator(policy)
        self.log = _WorkerLog()
        self._timeout, self._slowest = timeout, 0.0
        self._wait_for_jsvs(timeout)

    def _wait_for_jsvs(self, seconds: float) -> None:
        for rule in self.jsvs.values():
            rule.timeout = seconds

    def decide(self, sent: Draft, facts: Facts, own: Collection[str]) -> tuple[Answer, Decision]:
        lookups = {name: LookupReading(value, facts.now) for name, value in self.lookups.items()}
        draft = Draft(sent.sent, sent.sent_env, self.policy.resources, sent.dialect)
        logging.getLogger("jsvd.workers").handlers = [self.log]
        started = time.monotonic()
        decision = self.evaluator.decide(draft, Facts(facts.now, facts.groups, lookups, facts.cluster))
        answer = self._answer(decision, own, sent.resources)
        if NO_ANSWER in answer.faults:  # it does hang, so do not wait as long again
            self._wait_for_jsvs(min(self._timeout, 1 + 10 * self._slowest))
        else:
            self._slowest = max(self._slowest, time.monotonic() - started)
        return answer, decision

    def rules_by_field(self, decision: Decision) -> dict[str, str]:
        """The last rule to change each field. Of a JSV, nothing tells which part did."""
        return {
            edit.field: result.rule
            for result, edits in decision.edits_by_rule()
            if result.mode == "enforce" and result.rule not in self.jsvs
            for edit in edits
        }

    def _answer(self, decision: Decision, own: Collection[str], resources: Resources) -> Answer:
        refusers: list[str] = []
        faults: list[str] = []
        failed = False
        for result in decision.results:
            is_jsv, enforced = result.rule in self.jsvs, result.mode == "enforce"
            if is_jsv:
                faults += result.logs
                if result.error:
                    faults.append(NO_ANSWER if "gave no answer" in result.error else result.error)
                    failed |= enforced
            if result.reasons and enforced:
                refusers += answers.sentences(result.reasons[0], own) if is_jsv else [f"rule {result.rule}"]
        if self.jsvs:
            faults = self.log.explain(faults, failed)
        message = refusal_text(decision.verdict, decision.reasons) if decision.reasons else ""
        edits = tuple(decision.edits())
        outcomes = tuple((result.rule, result.outcome) for result in decision.results)
        meaning = answers.meaning_of(edits, resources)
        return Answer(decision.verdict, message, edits, meaning, outcomes, (*refusers,), (*faults,), failed)


class _WorkerLog(logging.Handler):
    """What the daemon would log of a JSV: its stderr, and that it ended or hung after its verdict."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self._lines = [*self._lines[-3:], record.getMessage()]

    def explain(self, faults: list[str], failed: bool) -> list[str]:
        """`faults`, and those logged since the last call. After a newline comes what the JSV said."""
        lines, self._lines = self._lines, []
        late = (line.partition(" gave its verdict, but then ")[2] for line in lines)
        faults += [f"after its verdict, {text.partition(' in ')[0]}" for text in late if text]
        if said := " ".join(filter(None, (line.partition(" printed: ")[2] for line in lines))):
            if not failed:
                faults.append(_WROTE_TO_STDERR)
            if faults[-1] != NO_ANSWER:
                faults[-1] += f"\n{said}"
        return faults


class PolicyPair:
    """OLD and NEW, and what they have in common. Jobs can be tried only inside `with pair.running()`."""

    def __init__(
        self, old: Policy, new: Policy, cluster: Snapshot | None, side: Side, timeout: float | None = None
    ) -> None:
        """A JSV has `timeout` seconds for a job, or else as long as under Grid Engine."""
        self.both = (
            ComparedPolicy(old, timeout or ENGINE_TIMEOUT),
            ComparedPolicy(new, timeout or ENGINE_TIMEOUT),
        )
        self.cluster, self.side = cluster, side
        self.has_jsv = any(compared.jsvs for compared in self.both)
        noon = datetime.now().replace(hour=12, minute=0, second=0, microsecond=0)
        # Between policies it is a Monday, so that the day on which they are compared changes nothing.
        self.usual_time = (noon + timedelta(days=0 if self.has_jsv else -noon.weekday() % 7)).timestamp()
        known = {**old.site_resources, **new.site_resources}
        engine = new if old.dialect.covers(new.dialect.name) else old
        both = replace(engine, resources=Resources(known), site_resources=known)
        self.dialect, self.resources = engine_of(both, cluster)

    @contextlib.contextmanager
    def running(self) -> Iterator[Self]:
        """Start both policies' workers. Raises PolicyError."""
        with self.both[0].evaluator, self.both[1].evaluator:
            yield self

    def complete_circumstances(self, job: AnyJob) -> Circumstances:
        """A JSV reads this host's clock and groups, so beside one a policy gets those too."""
        user, groups, at = job.circumstances
        if self.has_jsv or not groups:
            known = host_user(user)
            groups = tuple(dict.fromkeys((*groups[:1], *(known.groups if known else ())))) or (user,)
        if self.has_jsv:
            return Circumstances(user, groups, math.floor(time.time() - _CLOCK_LAG))
        return Circumstances(user, groups, at or self.usual_time)

    def as_sent(self, job: AnyJob, circumstances: Circumstances) -> Draft:
        """Raises QsubError for a job that would never reach a JSV."""
        if isinstance(job, RecordedJob):
            return Draft(job.params, job.env, self.resources, self.dialect)
        user, groups, at = circumstances
        now = datetime.fromtimestamp(at or 0).astimezone()
        script = job.script if isinstance(job, TypedJob) else None
        submitter = Submitter(user, groups[0], now, self.side, f"/home/{user}", script=script)
        draft = parse_qsub(job.argv, submitter, self.resources, self.dialect)
        checked = self.cluster if self.side == "server" and isinstance(job, GeneratedJob) else None
        if checked and (missing := missing_objects(draft, checked)):
            raise QsubError(missing[0])
        return draft

    def try_job(self, job: AnyJob) -> Trial | None:
        """None if the job would never reach a JSV."""
        circumstances = self.complete_circumstances(job)
        try:
            sent = self.as_sent(job, circumstances)
        except QsubError:
            return None
        own = _own_words(job, sent)
        facts = Facts(circumstances.at or 0, circumstances.groups, cluster=self.cluster)
        tried = [compared.decide(sent, facts, own) for compared in self.both]
        # If the clock ticked meanwhile, a JSV may have seen the later second.
        while self.has_jsv and facts.now + 1 <= time.time() and not tried[0][0].agrees_with(tried[1][0]):
            facts.now += 1
            pairs = zip(self.both, tried, strict=True)
            tried = [
                first if compared.jsvs else compared.decide(sent, facts, own) for compared, first in pairs
            ]
        (old, old_decision), (new, new_decision) = tried
        causes = [
            Cause("fault", answers.fault_subject(fault, own), **{which: which})
            for which, answer in zip(OLD_AND_NEW, (old, new), strict=True)
            for fault in answer.faults
        ]
        if old.failed:
            pass  # nothing says what it should have done
        elif old.refused or new.refused:
            causes += answers.verdict_causes(old, new)
        elif fields := answers.differing_fields(old, new):
            was, now = map(ComparedPolicy.rules_by_field, self.both, (old_decision, new_decision))
            causes += [self._edit_cause(field, was.get(field), now.get(field)) for field in fields]
        behaviour = frozenset((*answers.traits("old", old, own), *answers.traits("new", new, own)))
        return Trial(job, circumstances, old, new, tuple(dict.fromkeys(causes)), behaviour)

    def _edit_cause(self, field: str, *rules: str | None) -> Cause:
        """Where only one policy edits the field, the other's rule of that name is responsible too."""
        named = [
            rule or next((one.name for one in compared.policy.rules if one.name in rules), "")
            for compared, rule in zip(self.both, rules, strict=True)
        ]
        return Cause("difference", field, *(name and f"rule {name}" for name in named))


def _own_words(job: AnyJob, sent: Draft) -> list[str]:
    if isinstance(job, GeneratedJob):
        words = [value for _, value in job.items]
    else:
        words = [sent.sent.get(name, "") for name in ("USER", "GROUP", "P", "N", "cwd", "q_hard", "pe_name")]
    return [word for word in words if word and not word.lstrip("-")[:1].isdigit()]
