"""What a replay found, added up in bounded memory."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jsvd.analysis.differences import KINDS, Difference
from jsvd.history.record import StoredDecision, verdict_of
from jsvd.job.draft import Change, Draft
from jsvd.job.edits import edits_of
from jsvd.job.qsub_line import qsub_line
from jsvd.job.resources import Resources
from jsvd.job.text import show
from jsvd.job.verdicts import REFUSALS
from jsvd.policy.secrets import HIDDEN

ID_LIMIT = 100_000  # job ids listed for each kind
_UNCOMPARED_LIMIT = 100  # variables named in the report
_MOST_GROUPS = 10_000
_PERIODS = {3: "%Y-%m-%d %H:00", 120: "%Y-%m-%d", 3650: "%Y-%m"}  # for a span of up to so many days


Decisions = Sequence[StoredDecision]  # on one job: one for each JSV that it reached


class Finding(NamedTuple):
    """All that the report counts of one job, apart from whose it is and when it came."""

    difference: Difference | None
    certain: bool
    unenforced: tuple[tuple[str, str, str], ...]  # the mode, rule and outcome of each
    errors: tuple[tuple[str, str], ...]  # by rule
    lacking: tuple[tuple[str, str], ...]  # a rule, and an input of it that this job's record lacks
    uncompared: tuple[str, ...]  # variables


@dataclass(slots=True)
class _Group:
    """One user's jobs with the same finding, which are not in the other counts yet."""

    jobs: int = 0
    may_be_sampled: bool = True


class Findings:
    """Counts the differences by rule, user and hour, and keeps a few sample jobs. `data` is the report."""

    def __init__(self, resources: Resources, samples: int) -> None:
        """`samples` is how many jobs to keep for each rule and kind of difference."""
        self._resources, self._sample_limit = resources, samples
        self._first = self._last = 0.0
        self._total: Counter[str] = Counter()
        self._by_rule: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_user: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_hour: dict[int, Counter[str]] = defaultdict(Counter)  # by the local hour's first second
        self._users_of: dict[str, set[str]] = defaultdict(set)
        self._ids: dict[str, list[int]] = {kind: [] for kind in KINDS}
        self._samples: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        self._sampled_users: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._unenforced: Counter[tuple[str, str, str]] = Counter()  # by mode, rule and outcome
        self._failures: Counter[str] = Counter()
        self._errors: dict[str, str] = {}
        self._lacking: dict[str, dict[str, None]] = defaultdict(dict)
        self._uncompared: dict[str, None] = {}
        self._groups: dict[tuple[str, Finding], _Group] = defaultdict(_Group)
        self._minute = -1.0  # of the last job
        self._this_hour: Counter[str] = Counter()

    def add(
        self,
        moment: float,
        user: str,
        job_id: int | None,
        finding: Finding,
        decisions: Callable[[], tuple[Decisions, Decisions]],
    ) -> None:
        """`decisions` gives the old and the new ones. It is called only for a job kept as a sample."""
        if moment > self._last:
            self._last = moment
        if moment < self._first or not self._first:
            self._first = moment
        if moment // 60 != self._minute:
            self._minute, second = moment // 60, int(moment)
            self._this_hour = self._by_hour[second - (second + time.localtime(moment).tm_gmtoff) % 3600]
        if len(self._groups) > _MOST_GROUPS:
            self._add_groups()
        group, hour = self._groups[user, finding], self._this_hour
        group.jobs += 1
        hour["jobs"] += 1
        if difference := finding.difference:
            kind = difference.kind
            hour[kind] += 1
            if not finding.certain:
                hour["uncertain"] += 1
            if job_id is not None and len(self._ids[kind]) < ID_LIMIT:
                self._ids[kind].append(job_id)
            if group.may_be_sampled:  # once there is no room for a user's job, there never is again
                rules = [rule for rule in difference.rules if self._make_room(kind, rule, user)]
                group.may_be_sampled = bool(rules)
                if rules:
                    old, new = decisions()
                    for rule in rules:
                        self._sample(old, new, kind, rule, finding.certain)

    def _add_groups(self) -> None:
        for (user, finding), group in self._groups.items():
            counts, counters = {"jobs": group.jobs}, [self._total, self._by_user[user]]
            if difference := finding.difference:
                counts |= {difference.kind: group.jobs, "uncertain": 0 if finding.certain else group.jobs}
                for rule in difference.rules:
                    counters.append(self._by_rule[rule])
                    self._users_of[rule].add(user)
            for counter in counters:
                counter.update(counts)
            self._unenforced.update(dict.fromkeys(finding.unenforced, group.jobs))
            for rule, error in finding.errors:
                self._failures[rule] += group.jobs
                self._errors.setdefault(rule, error)
            for rule, cause in finding.lacking:
                self._lacking[rule][cause] = None
            for name in finding.uncompared:
                if len(self._uncompared) < _UNCOMPARED_LIMIT:
                    self._uncompared[name] = None
        self._groups.clear()

    def _make_room(self, kind: str, rule: str, user: str) -> bool:
        """Keep the first jobs. Once full, a new user's job replaces one of a user who has several."""
        kept, users = self._samples[kind, rule], self._sampled_users[kind, rule]
        if len(kept) == self._sample_limit:
            if user in users or len(users) == len(kept):
                return False
            last = next(at for at in reversed(range(len(kept))) if users[kept[at]["user"]] > 1)
            users[kept.pop(last)["user"]] -= 1
        users[user] += 1
        return True

    def _sample(self, old: Decisions, new: Decisions, kind: str, rule: str, certain: bool) -> None:
        refused = new if new[-1].answer in REFUSALS else old
        reasons = (
            text for result in refused[-1].enforced() if result.rule == rule for text in result.reasons
        )
        self._samples[kind, rule].append(
            {
                "kind": kind,
                "rule": rule,
                "certain": certain,
                "job_id": old[-1].job_id,
                "time": old[0].time,
                "user": old[0].params["USER"],
                "qsub": qsub_line(old[0].params, old[0].env),
                "was": verdict_of(old),
                "now": verdict_of(new),
                "reasons": list(dict.fromkeys(reasons)),
                "edits": self._edits_of_rule(rule, old, new) if kind == "differently_edited" else [],
            }
        )

    def _edits_of_rule(self, rule: str, old: Decisions, new: Decisions) -> list[dict[str, Any]]:
        """The differences in the fields that this rule changed; all of them, for a rule that exempts."""
        by_rule = (pair for entry in (*old, *new) for pair in entry.edits_by_rule(self._resources))
        fields = {edit.field for result, edits in by_rule if result.rule == rule for edit in edits}
        every = self._edits(old[-1], new[-1])
        return [edit for edit in every if edit["field"] in fields] or every

    def _edits(self, old: StoredDecision, new: StoredDecision) -> list[dict[str, Any]]:
        """The differences between the job as it was accepted and the job as it would be now."""
        params, env = old.edited(old.params), old.edited(old.variables(), True)
        changes = [
            Change(is_env, name, was.get(name), now.get(name))
            for is_env, was, now in (
                (False, params, new.edited(new.params)),
                (True, env, new.edited(new.variables(), True)),
            )
            for name in was | now
            if was.get(name) != now.get(name) and not (was.get(name) == HIDDEN and name in now)
        ]
        edits = edits_of(Draft(params, env, self._resources, old.dialect), changes)
        return [{"field": field, "was": _shown(was), "now": _shown(now)} for field, was, now in edits]

    def data(self, unrecorded: dict[str, list[str]]) -> dict[str, Any]:
        """`unrecorded` has, for each rule, the inputs that every job's record lacks."""
        self._add_groups()
        causes = {rule: [*texts, *self._lacking[rule]] for rule, texts in unrecorded.items()}

        def ranked(table: dict[str, Counter[str]], key: str) -> list[dict[str, Any]]:
            rows: list[dict[str, Any]] = [
                {key: name, **_counts(counter)} for name, counter in sorted(table.items())
            ]
            return sorted((row for row in rows if row["different"]), key=_severity)

        by_rule: list[dict[str, Any]] = [
            row | {"users": len(self._users_of[row["rule"]])} for row in ranked(self._by_rule, "rule")
        ]
        return {
            "first": self._first or None,
            "last": self._last or None,
            **_counts(self._total),
            "users": len(self._by_user),
            "by_rule": by_rule,
            "by_user": ranked(self._by_user, "user"),
            "by_time": self._timeline(),
            "samples": [
                sample for kind in KINDS for row in by_rule for sample in self._samples[kind, row["rule"]]
            ],
            "job_ids": self._ids,
            "audit": self._unenforced_in("audit"),
            "warn": self._unenforced_in("warn"),
            "failures": [
                {"rule": rule, "jobs": jobs, "first_error": self._errors[rule]}
                for rule, jobs in self._failures.most_common()
            ],
            "unrecorded": [{"rule": name, "rests_on": texts} for name, texts in causes.items() if texts],
            "uncompared_variables": [*self._uncompared],
        }

    def _unenforced_in(self, wanted: str) -> list[dict[str, Any]]:
        return [
            {"rule": rule, "outcome": outcome, "jobs": jobs}
            for (mode, rule, outcome), jobs in self._unenforced.most_common()
            if mode == wanted
        ]

    def _timeline(self) -> list[dict[str, Any]]:
        """Counts by hour, day, month or year, whichever suits a chart. Empty periods are included."""
        days = (self._last - self._first) / 86400
        form = next((form for most, form in _PERIODS.items() if days <= most), "%Y")
        hours = [*self._by_hour]
        every = range(min(hours), max(hours), 3600 * (1 if days <= 3 else 12)) if hours else ()
        periods: dict[str, Counter[str]] = defaultdict(Counter)
        for hour in sorted({*every, *hours}):
            periods[time.strftime(form, time.localtime(hour))].update(self._by_hour.get(hour, ()))
        return [{"period": period, **_counts(counter)} for period, counter in periods.items()]


def _counts(counter: Counter[str]) -> dict[str, int]:
    kinds = {kind: counter[kind] for kind in KINDS}
    different = sum(kinds.values())
    return {"jobs": counter["jobs"], "different": different, **kinds, "uncertain": counter["uncertain"]}


def _severity(row: dict[str, Any]) -> tuple[int, int]:
    return -row["newly_rejected"] - row["newly_deferred"], -row["different"]


def _shown(value: object) -> str | None:
    return None if value in (None, ()) else show(value)
