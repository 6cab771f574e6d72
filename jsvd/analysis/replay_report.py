"""What a replay found, added up in bounded memory."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from jsvd.analysis.differences import KINDS, Difference
from jsvd.history.record import StoredDecision, verdict_of
from jsvd.job.draft import Change, Draft
from jsvd.job.edits import edits_of
from jsvd.job.qsub_line import qsub_line
from jsvd.job.resources import Resources
from jsvd.job.text import show
from jsvd.job.verdicts import REFUSALS
from jsvd.policy.secrets import HIDDEN

_ID_LIMIT = 100_000  # job ids listed for each kind
_PERIODS = {3: "%Y-%m-%d %H:00", 120: "%Y-%m-%d", 3650: "%Y-%m"}  # for a span of up to so many days


Decisions = Sequence[StoredDecision]  # on one job: one for each JSV that it reached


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

    def add(self, old: Decisions, new: Decisions, difference: Difference | None, certain: bool) -> None:
        moment, user = old[0].time, old[0].params["USER"]
        self._first, self._last = min(self._first or moment, moment), max(self._last, moment)
        hour = int(moment) - (int(moment) + time.localtime(moment).tm_gmtoff) % 3600
        counters = [self._total, self._by_user[user], self._by_hour[hour]]
        self._count_unenforced_and_errors(new)
        if difference:
            kind = difference.kind
            for rule in difference.rules:
                counters.append(self._by_rule[rule])
                self._users_of[rule].add(user)
                self._sample(old, new, kind, rule, certain)
            for counter in counters:
                counter[kind] += 1
                counter["uncertain"] += not certain
            if (job_id := old[-1].job_id) is not None and len(self._ids[kind]) < _ID_LIMIT:
                self._ids[kind].append(job_id)
        for counter in counters:
            counter["jobs"] += 1

    def _count_unenforced_and_errors(self, new: Decisions) -> None:
        results = [
            (e, result)
            for e in new
            for result in e.results
            if result.error or e.audit or result.mode != "enforce"
        ]
        if results:
            errors = {result.rule: result.error for _, result in results if result.error}
            self._failures.update(errors.keys())
            self._errors = errors | self._errors
            outcomes = ("correct", *REFUSALS, "accept")
            self._unenforced.update(
                {
                    ("audit" if e.audit else result.mode, result.rule, result.outcome)
                    for e, result in results
                    if result.outcome in outcomes and (e.audit or result.mode != "enforce")
                }
            )

    def _sample(self, old: Decisions, new: Decisions, kind: str, rule: str, certain: bool) -> None:
        """Keep the first jobs. Once full, a new user's job replaces one of a user who has several."""
        kept, user = self._samples[kind, rule], old[0].params["USER"]
        users = self._sampled_users[kind, rule]
        if len(kept) == self._sample_limit:
            if user in users or len(users) == len(kept):
                return
            last = next(at for at in reversed(range(len(kept))) if users[kept[at]["user"]] > 1)
            users[kept.pop(last)["user"]] -= 1
        users[user] += 1
        refused = new if new[-1].answer in REFUSALS else old
        reasons = (
            text for result in refused[-1].enforced() if result.rule == rule for text in result.reasons
        )
        kept.append(
            {
                "kind": kind,
                "rule": rule,
                "certain": certain,
                "job_id": old[-1].job_id,
                "time": old[0].time,
                "user": user,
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

    def data(self) -> dict[str, Any]:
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
