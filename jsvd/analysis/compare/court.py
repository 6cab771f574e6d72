"""Puts one job before both judges."""

import contextlib
import functools
import logging
import math
import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from jsvd.analysis.compare import answers
from jsvd.analysis.compare.answers import JUDGES, NO_ANSWER, Answer, Cause, Trial
from jsvd.analysis.compare.jobs import AnyJob, Generated, Recorded, Typed, Who
from jsvd.analysis.engine import engine_of, missing_objects
from jsvd.analysis.jsv_policy import ENGINE_TIMEOUT, jsv_rules
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.cluster.snapshot import Snapshot
from jsvd.job.draft import Draft
from jsvd.job.qsub import QsubError, Submitter, parse_qsub
from jsvd.job.resources import Resources, ResourceType
from jsvd.job.verdicts import Side
from jsvd.lookups.fetch import fetch_all
from jsvd.lookups.users import find_user
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts, LookupReading
from jsvd.policy.policy import Policy
from jsvd.protocol.encode import refusal_text

PRINTED = "it wrote to stderr, for which Grid Engine itself refuses the job"
_CLOCK_LAG = 0.02  # seconds for which C's time(), and so a JSV, may still give the second before
host_user = functools.lru_cache(4096)(find_user)


class Judge:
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

    def authors(self, decision: Decision) -> dict[str, str]:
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
                faults.append(PRINTED)
            if faults[-1] != NO_ANSWER:
                faults[-1] += f"\n{said}"
        return faults


class Court:
    """Both judges, and what they have in common. Trials need a `with court.in_session()` around them."""

    def __init__(
        self, old: Policy, new: Policy, cluster: Snapshot | None, side: Side, timeout: float | None = None
    ) -> None:
        """A JSV has `timeout` seconds for a job, or else as long as under Grid Engine."""
        self.judges = Judge(old, timeout or ENGINE_TIMEOUT), Judge(new, timeout or ENGINE_TIMEOUT)
        self.cluster, self.side = cluster, side
        self.has_jsv = any(judge.jsvs for judge in self.judges)
        noon = datetime.now().replace(hour=12, minute=0, second=0, microsecond=0)
        # Between policies it is a Monday, so that the day on which they are compared changes nothing.
        self.usual_time = (noon + timedelta(days=0 if self.has_jsv else -noon.weekday() % 7)).timestamp()
        known: dict[str, tuple[ResourceType, str | None]] = {}
        for policy in (old, new):
            shortcuts = {name: shortcut for shortcut, name in policy.resources.shortcuts.items()}
            known |= {one: (policy.resources.types[one], shortcuts.get(one)) for one in policy.site_resources}
        engine = new if old.dialect.covers(new.dialect.name) else old
        both = replace(engine, resources=Resources(known), site_resources=tuple(known))
        self.dialect, self.resources = engine_of(both, cluster)

    @contextlib.contextmanager
    def in_session(self) -> Iterator[None]:
        """Start both judges' workers. Raises PolicyError."""
        with self.judges[0].evaluator, self.judges[1].evaluator:
            yield

    def circumstances(self, job: AnyJob) -> Who:
        """A JSV reads this host's clock and groups, so beside one a policy gets those too."""
        user, groups, at = job.who
        if self.has_jsv or not groups:
            account = host_user(user)
            groups = tuple(dict.fromkeys((*groups[:1], *(account.groups if account else ())))) or (user,)
        if self.has_jsv:
            return Who(user, groups, math.floor(time.time() - _CLOCK_LAG))
        return Who(user, groups, at or self.usual_time)

    def as_sent(self, job: AnyJob, who: Who) -> Draft:
        """Raises QsubError for a job that would never reach a JSV."""
        if isinstance(job, Recorded):
            return Draft(job.params, job.env, self.resources, self.dialect)
        now = datetime.fromtimestamp(who.at or 0).astimezone()
        script = job.script if isinstance(job, Typed) else None
        submitter = Submitter(who.user, who.groups[0], now, self.side, f"/home/{who.user}", script=script)
        draft = parse_qsub(job.argv, submitter, self.resources, self.dialect)
        checked = self.cluster if self.side == "server" and isinstance(job, Generated) else None
        if checked and (missing := missing_objects(draft, checked)):
            raise QsubError(missing[0])
        return draft

    def hear(self, job: AnyJob) -> Trial | None:
        """None if the job would never reach a JSV."""
        who = self.circumstances(job)
        try:
            sent = self.as_sent(job, who)
        except QsubError:
            return None
        own = _own_words(job, sent)
        facts = Facts(who.at or 0, who.groups, cluster=self.cluster)
        heard = [judge.decide(sent, facts, own) for judge in self.judges]
        # If the clock ticked meanwhile, a JSV may have seen the later second.
        while self.has_jsv and facts.now + 1 <= time.time() and not heard[0][0].agrees_with(heard[1][0]):
            facts.now += 1
            pairs = zip(self.judges, heard, strict=True)
            heard = [first if judge.jsvs else judge.decide(sent, facts, own) for judge, first in pairs]
        (old, old_decision), (new, new_decision) = heard
        causes = [
            Cause("fault", answers.fault_subject(fault, own), **{judge: judge})
            for judge, answer in zip(JUDGES, (old, new), strict=True)
            for fault in answer.faults
        ]
        if old.failed:
            pass  # nothing says what it should have done
        elif old.refused or new.refused:
            causes += answers.verdict_causes(old, new)
        elif fields := answers.differing_fields(old, new):
            was, now = map(Judge.authors, self.judges, (old_decision, new_decision))
            causes += [self._edit_cause(field, was.get(field), now.get(field)) for field in fields]
        behaviour = frozenset((*answers.traits("old", old, own), *answers.traits("new", new, own)))
        return Trial(job, who, old, new, tuple(dict.fromkeys(causes)), behaviour)

    def _edit_cause(self, field: str, *rules: str | None) -> Cause:
        """Where only one judge edits the field, the other's rule of that name is responsible too."""
        named = [
            rule or next((one.name for one in judge.policy.rules if one.name in rules), "")
            for judge, rule in zip(self.judges, rules, strict=True)
        ]
        return Cause("difference", field, *(name and f"rule {name}" for name in named))


def _own_words(job: AnyJob, sent: Draft) -> list[str]:
    if isinstance(job, Generated):
        words = [value for _, value in job.items]
    else:
        words = [sent.sent.get(name, "") for name in ("USER", "GROUP", "P", "N", "cwd", "q_hard", "pe_name")]
    return [word for word in words if word and not word.lstrip("-")[:1].isdigit()]
