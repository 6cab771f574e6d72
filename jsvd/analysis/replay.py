"""Past jobs through a policy, each at its own time, with counters of the replay's own."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from jsvd.analysis.differences import Comparer, Difference
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.analysis.replay_report import Findings
from jsvd.analysis.unrecorded import unrecorded_inputs
from jsvd.expression.dependencies import ANY_VARIABLE
from jsvd.history.record import StoredDecision, StoredRuleResult, raw_results
from jsvd.job.verdicts import REFUSALS
from jsvd.lookups.fetch import fetch_all
from jsvd.lookups.users import find_user
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy, SiteCode
from jsvd.policy.secrets import HIDDEN

_GROUPS_TODAY = "groups, which were not recorded: today's on this host are used"
_GROUPS_UNKNOWN = "groups, which were not recorded: users unknown on this host have only the job's group"
_DRAINED = "deferred by a drain, before any rule"
_CUT = "too large to be kept whole"


def enforced(policy: Policy) -> Policy:
    """A copy of the policy in which nothing is in audit mode."""
    rules = [dataclasses.replace(rule, mode="enforce") for rule in policy.rules]
    return dataclasses.replace(policy, audit=False, rules=rules)


class Replay:
    def __init__(self, policy: Policy, today: Facts, accounting: bool, samples: int) -> None:
        """`today` has the time to read lookups at, the cluster if any, and empty counters."""
        self._lookups, self._lookup_errors = fetch_all(policy, today.now)
        self._doubts = unrecorded_inputs(policy, accounting, today.cluster is not None, self._lookups)
        # A rule that fails only for want of a fact would defer every job, and hide what the others do.
        rules = [
            dataclasses.replace(rule, on_error="skip" if self._doubts[rule.name].blind else rule.on_error)
            for rule in policy.rules
        ]
        # Whether these lack a variable differs from job to job.
        self._reading_variables = [
            (rule, rule.on_error)
            for rule in rules
            if self._doubts[rule.name].variables and not isinstance(rule.action, SiteCode)
        ]
        self.policy = dataclasses.replace(policy, rules=rules)
        self._cluster, self._counters = today.cluster, today.counters
        self._comparer, self._findings = Comparer(policy.resources), Findings(policy.resources, samples)
        self._accounts: dict[str, tuple[str, ...]] = {}
        self._watched = {name: one for name, one in self._doubts.items() if one.variables or one.reads_groups}
        self._met: dict[str, dict[str, None]] = defaultdict(dict)  # doubts that only some jobs raise
        self._unseen_values: dict[str, None] = {}
        self._passed_over: Counter[str] = Counter()

    def run(self, jobs: Iterable[Sequence[StoredDecision]]) -> dict[str, Any]:
        """The report, as `--json` prints it. Raises PolicyError if a worker cannot start."""
        with OfflineEvaluator(self.policy) as judge:
            for old in jobs:
                if not (old[0].whole and old[-1].whole):
                    self._passed_over[_CUT] += 1
                elif old[-1].results and old[-1].results[0].rule == "(drain)":
                    self._passed_over[_DRAINED] += 1
                else:
                    new = self._again(judge, old)
                    difference = self._comparer.difference(old, new)
                    doubted = self._doubted(old[0])
                    certain = not difference or self._is_certain(difference, old, doubted)
                    self._findings.add(old, new, difference, certain)
        causes = {name: [*doubt.causes, *self._met[name]] for name, doubt in self._doubts.items()}
        return {
            "policy": str(self.policy.path),
            "revision": self.policy.revision,
            "mode": "audit" if self.policy.audit else "enforce",
            **self._findings.data(),
            "unrecorded": [{"rule": name, "rests_on": texts} for name, texts in causes.items() if texts],
            "uncompared_variables": [*self._unseen_values],
            "lookup_errors": self._lookup_errors,
            "passed_over": dict(self._passed_over),
        }

    def _again(self, judge: OfflineEvaluator, old: Sequence[StoredDecision]) -> list[StoredDecision]:
        """A job that passed two JSVs passes both again: the server gets what the client now makes of it."""
        new = [self._decide(judge, old[0])]
        if len(old) > 1 and new[0].answer not in REFUSALS:
            (client, server), again = old, new[0]
            params = _carried(server.params, client.edited(client.params), again.edited(again.params))
            variables = (one.edited(one.variables(), True) for one in (client, again))
            new.append(
                self._decide(judge, server._replace(params=params, env=_carried(server.env, *variables)))
            )
        return new

    def _decide(self, judge: OfflineEvaluator, entry: StoredDecision) -> StoredDecision:
        groups = entry.groups
        if groups is None and "groups" in self.policy.dependencies.reads:
            groups = self._groups_today(entry.params["USER"])
        for rule, on_error in self._reading_variables:
            blind = any(_lacks(entry, variable) for variable in self._doubts[rule.name].variables)
            rule.on_error = "skip" if blind else on_error
        facts = Facts(entry.time, groups, self._lookups, self._cluster, self._counters)
        decision = judge.decide(entry.draft(self.policy.resources), facts)
        if entry.params["CONTEXT"] == "server":
            decision = decision.commit(facts)
        for name, value in decision.env.items():
            if value is not None and name not in self._unseen_values and self._was_hidden(entry, name):
                self._unseen_values[name] = None
        results = list(map(StoredRuleResult._make, raw_results(decision.results)))
        return StoredDecision(entry.time, "", decision.verdict, decision.audit, *entry[4:9], results)

    def _was_hidden(self, entry: StoredDecision, name: str) -> bool:
        changes = (change for part in entry.results for change in part.changes)
        return len(self._unseen_values) < 100 and any(
            c[0] and c[1] == name and c[3] == HIDDEN for c in changes
        )

    def _groups_today(self, user: str) -> tuple[str, ...]:
        if user not in self._accounts:
            account = find_user(user)
            self._accounts[user] = account.groups if account else ()
        return self._accounts[user]

    def _doubted(self, entry: StoredDecision) -> set[str]:
        """The rules that read something which this job's record lacks."""
        doubted = set()
        for name, doubt in self._watched.items():
            causes = [
                "the values of variables that visible_env did not list"
                if variable == ANY_VARIABLE
                else f"the value of {variable}, which visible_env did not list"
                for variable in doubt.variables
                if _lacks(entry, variable)
            ]
            if doubt.reads_groups and entry.groups is None:
                causes.append(_GROUPS_TODAY if self._groups_today(entry.params["USER"]) else _GROUPS_UNKNOWN)
            if causes:
                doubted.add(name)
                self._met[name] |= dict.fromkeys(causes)
        return doubted

    def _is_certain(self, difference: Difference, old: Sequence[StoredDecision], doubted: set[str]) -> bool:
        """Whether a rule that rests on recorded facts alone accounts for the difference."""
        if any(HIDDEN in value for value in old[0].params.values()):
            return False
        doubted |= {part.rule for entry in old for part in entry.results if part.outcome == "error"}
        doubted |= {rule for rule in difference.rules if rule in self._doubts and self._doubts[rule].causes}
        return doubted.isdisjoint(difference.exempting) and not doubted.issuperset(difference.rules)


def _lacks(entry: StoredDecision, variable: str) -> bool:
    """Whether the job had this variable, or any for `*`, and its value was not kept."""
    return None in entry.env.values() if variable == ANY_VARIABLE else entry.env.get(variable, "") is None


def _carried(seen: dict[str, Any], was: dict[str, str], now: dict[str, str]) -> dict[str, Any]:
    """What the server saw, had the client JSV left `now` instead of `was`."""
    changed = {name: now.get(name) for name in was | now if was.get(name) != now.get(name)}
    return {name: value for name, value in (seen | changed).items() if name not in changed or name in now}
