"""Runs past jobs through a policy, and compares the new decisions with the recorded ones.

Each job is evaluated at its recorded time, in the order of submission, with counters that start from zero.

A record does not hold everything that a rule may read: lookups, the cluster and most variables' values are
missing. unrecorded.py lists these inputs for each rule. A rule that lacks one is skipped if it fails, and a
difference that only such rules cause is reported as *uncertain*.
"""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from jsvd.analysis.differences import Comparer, Difference
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.analysis.replay_report import Decisions, Finding, Findings
from jsvd.analysis.unrecorded import unrecorded_inputs
from jsvd.expression.dependencies import ANY_VARIABLE
from jsvd.history.record import StoredDecision, StoredRuleResult, raw_results
from jsvd.job.past import PastFinder
from jsvd.job.verdicts import REFUSALS
from jsvd.lookups.fetch import fetch_all
from jsvd.lookups.users import find_user
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy, SiteCode
from jsvd.policy.secrets import HIDDEN

_OUTCOMES = ("correct", *REFUSALS, "accept")  # that are counted for a rule which is not enforced
_GROUPS_TODAY = "groups, which were not recorded: today's on this host are used"
_GROUPS_UNKNOWN = "groups, which were not recorded: users unknown on this host have only the job's group"
_ANY_VALUE = "the values of variables that visible_env did not list"
_DRAINED = "deferred by a drain, before any rule"
_TOO_LARGE = "too large to be kept whole"


def enforced(policy: Policy) -> Policy:
    """A copy of the policy in which nothing is in audit or warn mode."""
    rules = [dataclasses.replace(rule, mode="enforce", enforce_when=None) for rule in policy.rules]
    return dataclasses.replace(policy, audit=False, rules=rules)


class Replay:
    """One replay of one policy. Call `run` once, or else `judge` and `findings.add` for each job."""

    def __init__(self, policy: Policy, today: Facts, accounting: bool, samples: int) -> None:
        """`today` has the time to read lookups at, the cluster if any, and empty counters."""
        self._lookups, self._lookup_errors = fetch_all(policy, today.now)
        self._unrecorded = unrecorded_inputs(policy, accounting, today.cluster is not None, self._lookups)
        # A rule that fails only for a missing input would defer every job, and hide what the others do.
        rules = [
            dataclasses.replace(
                rule, on_error="skip" if self._unrecorded[rule.name].skip_on_error else rule.on_error
            )
            for rule in policy.rules
        ]
        # For these rules, `_decide` sets on_error for each job, by the variables that its record lacks.
        self._reading_variables = [
            (rule, rule.on_error)
            for rule in rules
            if self._unrecorded[rule.name].variables and not isinstance(rule.action, SiteCode)
        ]
        self.policy = dataclasses.replace(policy, rules=rules)
        self.cluster, self._counters, self.samples = today.cluster, today.counters, samples
        self.lookups_expire = today.now + min(policy.max_ages.values(), default=math.inf)
        """For a job with a later time, which only a wrong clock gives, a lookup is too old."""
        self._comparer, self.findings = Comparer(policy.resources), Findings(policy.resources, samples)
        self._groups: dict[str, tuple[str, ...]] = {}
        self._watched = {
            name: one for name, one in self._unrecorded.items() if one.variables or one.reads_groups
        }
        self._skipped: Counter[str] = Counter()

    def run(self, jobs: Iterable[Sequence[StoredDecision]]) -> dict[str, Any]:
        """The report, as `--json` prints it. Raises PolicyError if a worker cannot start."""
        with OfflineEvaluator(self.policy) as evaluator:
            for old in jobs:
                if not (old[0].whole and old[-1].whole):
                    self._skipped[_TOO_LARGE] += 1
                elif old[-1].results and old[-1].results[0].rule == "(drain)":
                    self._skipped[_DRAINED] += 1
                else:
                    self._replay(evaluator, old)
        return self.report()

    def _replay(self, evaluator: OfflineEvaluator, old: Decisions) -> None:
        new, finding = self.judge(evaluator, old)
        self.findings.add(old[0].time, old[0].params["USER"], old[-1].job_id, finding, lambda: (old, new))

    def report(self) -> dict[str, Any]:
        return {
            "policy": str(self.policy.path),
            "revision": self.policy.revision,
            "mode": "audit" if self.policy.audit else "enforce",
            **self.findings.data({name: inputs.causes for name, inputs in self._unrecorded.items()}),
            "lookup_errors": self._lookup_errors,
            "passed_over": dict(self._skipped),
        }

    def judge(
        self, evaluator: OfflineEvaluator, old: Decisions, past: PastFinder | None = None
    ) -> tuple[Decisions, Finding]:
        """The new decisions on one job, and how they differ. Only the rules' counters keep anything of it."""
        uncompared: list[str] = []
        decide = functools.partial(self._decide, evaluator, past, uncompared)
        new = self._decide_again(decide, old)
        difference = self._comparer.difference(old, new)
        lacking = tuple(self._lacking_inputs(old[0]))
        certain = not difference or self._is_certain(difference, old, {rule for rule, _ in lacking})
        unenforced = dict.fromkeys(
            ("audit" if entry.audit else result.mode, result.rule, result.outcome)
            for entry in new
            for result in entry.results
            if (entry.audit or result.mode != "enforce") and result.outcome in _OUTCOMES
        )
        errors = {result.rule: result.error for entry in new for result in entry.results if result.error}
        return new, Finding(difference, certain, (*unenforced,), (*errors.items(),), lacking, (*uncompared,))

    def _decide_again(self, decide: Callable[[StoredDecision], StoredDecision], old: Decisions) -> Decisions:
        """A job that passed two JSVs passes both again: the server gets what the client now makes of it."""
        new = [decide(old[0])]
        if len(old) > 1 and new[0].answer not in REFUSALS:
            (client, server), again = old, new[0]
            params = _carry_forward(server.params, client.edited(client.params), again.edited(again.params))
            variables = (one.edited(one.variables(), True) for one in (client, again))
            env = _carry_forward(server.env, *variables)
            new.append(decide(server._replace(params=params, env=env)))
        return new

    def _decide(
        self,
        evaluator: OfflineEvaluator,
        past: PastFinder | None,
        uncompared: list[str],
        entry: StoredDecision,
    ) -> StoredDecision:
        """Adds to `uncompared` the variables that get a value now, and got a hidden one then."""
        groups = entry.groups
        if groups is None and "groups" in self.policy.dependencies.reads:
            groups = self._groups_today(entry.params["USER"])
        for rule, on_error in self._reading_variables:
            lacking = any(_lacks(entry, variable) for variable in self._unrecorded[rule.name].variables)
            rule.on_error = "skip" if lacking else on_error
        facts = Facts(entry.time, groups, self._lookups, self.cluster, self._counters, past=past)
        decision = evaluator.decide(entry.draft(self.policy.resources), facts)
        if entry.params["CONTEXT"] == "server":
            decision = decision.commit(facts)
        if entry.results:
            uncompared += (
                name for name, value in decision.env.items() if value is not None and _was_hidden(entry, name)
            )
        results = list(map(StoredRuleResult._make, raw_results(decision.results)))
        return StoredDecision(entry.time, "", decision.verdict, decision.audit, *entry[4:9], results)

    def _groups_today(self, user: str) -> tuple[str, ...]:
        if user not in self._groups:
            account = find_user(user)
            self._groups[user] = account.groups if account else ()
        return self._groups[user]

    def _lacking_inputs(self, entry: StoredDecision) -> Iterator[tuple[str, str]]:
        """Each rule that reads something which this job's record lacks, and what that is."""
        for name, inputs in self._watched.items():
            for variable in inputs.variables:
                if _lacks(entry, variable):
                    named = f"the value of {variable}, which visible_env did not list"
                    yield name, _ANY_VALUE if variable == ANY_VARIABLE else named
            if inputs.reads_groups and entry.groups is None:
                yield name, _GROUPS_TODAY if self._groups_today(entry.params["USER"]) else _GROUPS_UNKNOWN

    def _is_certain(self, difference: Difference, old: Sequence[StoredDecision], uncertain: set[str]) -> bool:
        """Whether the difference is explained by a rule whose inputs were all recorded."""
        if holds_a_secret(old[0]):
            return False
        uncertain |= {result.rule for entry in old for result in entry.results if result.outcome == "error"}
        uncertain |= {
            rule for rule in difference.rules if rule in self._unrecorded and self._unrecorded[rule].causes
        }
        return uncertain.isdisjoint(difference.exempting) and not uncertain.issuperset(difference.rules)


def holds_a_secret(entry: StoredDecision) -> bool:
    """Whether a part of the job's options was hidden when it was recorded."""
    return HIDDEN in "\0".join(entry.params.values())


def _was_hidden(entry: StoredDecision, name: str) -> bool:
    changes = (change for result in entry.results for change in result.changes)
    return name in (key for is_env, key, _, after in changes if is_env and after == HIDDEN)


def _lacks(entry: StoredDecision, variable: str) -> bool:
    """Whether the job had this variable, or any for `*`, and its value was not kept."""
    return None in entry.env.values() if variable == ANY_VARIABLE else entry.env.get(variable, "") is None


def _carry_forward(seen: dict[str, Any], was: dict[str, str], now: dict[str, str]) -> dict[str, Any]:
    """What the server JSV would see instead of `seen`, if the client JSV produced `now` and not `was`."""
    changed = {name: now.get(name) for name in was | now if was.get(name) != now.get(name)}
    return {name: value for name, value in (seen | changed).items() if name not in changed or name in now}
