"""Finds the queued jobs that the policy would reject as they stand."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from jsvd.cluster.snapshot import Snapshot
from jsvd.history.record import StoredDecision
from jsvd.job.edits import Edit
from jsvd.job.errors import JsvdError
from jsvd.lookups.fetch import fetch_all
from jsvd.lookups.users import find_user
from jsvd.policy.decision import Decision
from jsvd.policy.evaluate import Call, drive, evaluate
from jsvd.policy.facts import Facts
from jsvd.policy.policy import CompiledRule, Policy
from jsvd.queued.finding import Finding, Report
from jsvd.queued.left_out import left_out_rules, policy_for_scan, up_to_last_rejection
from jsvd.queued.own_edits import OwnEdits
from jsvd.queued.queued_job import QueuedJob
from jsvd.queued.submitted import alterations, restoring_options, server_entry, without_own_edits

Records = Mapping[int, Sequence[Sequence[StoredDecision]]]
History = Callable[[list[int]], Records]
"""Gives the records that have these job ids, oldest first. Raises JsvdError."""

_BATCH = 200  # jobs whose records are asked for together
_CLOCK_SECONDS = 3  # how far a job's submission time may be from the time at which the JSV saw it
_OWN_EDITS = "rule {} rejects them, but the policy's own edits may be why, and the history does not have them"
_MAY_ACCEPT = "rule {} rejects them, but rule {}, which is left out, may accept them first"


class Violations:
    """Call `add` for each job, and then `finish`. The results go into the report."""

    def __init__(self, policy: Policy, cluster: Snapshot, history: History, report: Report) -> None:
        self._full_policy, self._policy = policy, policy_for_scan(policy)
        self._rejecting = up_to_last_rejection(self._policy)
        self._cluster, self._report = cluster, report
        self._history: History | None = history
        self._left_out = report.left_out = left_out_rules(policy)
        self._own_edits = OwnEdits(policy, self._left_out)
        self._lookups, errors = fetch_all(self._policy, report.read_at)
        report.notes += [f"The lookup {name} cannot be read: {error}." for name, error in errors.items()]
        self._names = tuple(rule.name for rule in policy.rules)
        self._reads = self._policy.dependencies.reads
        self._groups = functools.cache(lambda name: (user := find_user(name)) and user.groups)
        self._rejected: list[tuple[QueuedJob, Decision]] = []
        self._accepting = _left_out_accepting(policy.rules, self._left_out)

    def add(self, job: QueuedJob) -> None:
        decision = self._decide(job, job.params, job.submitted)
        if failed := [
            one.rule for one in decision.results if one.outcome == "error" and one.mode == "enforce"
        ]:
            self._doubt(job, self._names, f"rule {failed[0]} failed on them")
        elif decision.verdict == "reject":
            self._rejected.append((job, decision))
            if len(self._rejected) == _BATCH:
                self.finish()

    def finish(self) -> None:
        records: Records = {}
        if self._history and self._rejected:
            try:
                records = self._history([job.job_id for job, _ in self._rejected])
            except JsvdError as error:
                self._history = None
                self._report.notes.append(f"The history cannot say what qalter changed: {error}")
        for job, decision in self._rejected:
            self._confirm(job, decision, server_entry(job, records.get(job.job_id, ())))
        self._rejected.clear()

    def _decide(
        self,
        job: QueuedJob,
        params: dict[str, str],
        when: float,
        groups: tuple[str, ...] | None = None,
        policy: Policy | None = None,
    ) -> Decision:
        if groups is None and "groups" in self._reads:
            groups = self._groups(job.user)
        draft = job.draft(self._policy.resources, self._policy.dialect, params)
        facts = Facts(when, groups, self._lookups, self._cluster)
        return drive(evaluate(policy or self._rejecting, draft, facts), _no_site_code)

    def _confirm(self, job: QueuedJob, decision: Decision, entry: StoredDecision | None) -> None:
        """Report a job that was rejected as it stands, if the rejection holds however the job came about."""
        rules, altered = _rejections(decision), None
        if entry:
            altered = [edit for edit in self._alterations(job, entry) if not self._is_default(job, edit)]
            if not altered and entry.revision == self._full_policy.revision and not entry.audit:
                return  # this policy accepted this very job
            for name in list(rules):
                if name not in _rejections(self._as_recorded(name, job, decision, entry, altered)):
                    del rules[name]
        else:
            decision = self._decide(job, job.params, job.submitted, policy=self._policy)  # with all its edits
            for trial in self._as_it_may_have_been(job):
                rules = {name: texts for name, texts in rules.items() if name in _rejections(trial)}
        doubts = {name: why for name in rules if (why := self._why_doubtful(name, decision, entry))}
        if certain := {name: texts for name, texts in rules.items() if name not in doubts}:
            self._report.findings.append(_finding(job, certain, entry, altered))
        elif doubts:
            self._doubt(job, tuple(doubts), next(iter(doubts.values())))

    def _alterations(self, job: QueuedJob, entry: StoredDecision) -> list[Edit]:
        return alterations(entry, job.params, self._policy.resources)

    def _has_default_project(self, job: QueuedJob) -> bool:
        """qmaster gives a job its user's default project after the JSV has seen it."""
        return "P" in job.params and job.params["P"] == self._cluster.project_of(job.user, None)

    def _is_default(self, job: QueuedJob, edit: Edit) -> bool:
        return edit.field == "project" and edit.before is None and self._has_default_project(job)

    def _as_recorded(
        self, rule: str, job: QueuedJob, decision: Decision, entry: StoredDecision, altered: list[Edit]
    ) -> Decision:
        """The decision on the job as it was submitted and then altered, as `rule` would have seen it."""
        fields = {edit.field for edit in altered}
        params = without_own_edits(entry, decision.draft, fields, self._left_out_before(rule))
        if "project" not in fields and "P" not in entry.edited(entry.params):
            params.pop("P", None)
        return self._decide(job, params, entry.time, entry.groups)

    def _left_out_before(self, rule: str) -> Collection[str]:
        """The rule saw the edits of these at the submission, but not those of any later rule."""
        return self._left_out.keys() & self._names[: self._names.index(rule)]

    def _as_it_may_have_been(self, job: QueuedJob) -> Iterator[Decision]:
        if "project" in self._reads and self._has_default_project(job):
            yield self._decide(job, {k: v for k, v in job.params.items() if k != "P"}, job.submitted)
        for moment in (job.submitted - _CLOCK_SECONDS, job.submitted + _CLOCK_SECONDS):
            other_minute = moment // 60 != job.submitted // 60  # a time window changes only on a minute
            if self._policy.dependencies.clock or other_minute:
                yield self._decide(job, job.params, moment)

    def _why_doubtful(self, name: str, decision: Decision, entry: StoredDecision | None) -> str | None:
        outcomes = {result.rule: result.outcome for result in entry.enforced()} if entry else {}
        unchanged = entry is not None and not entry.audit and entry.revision == self._full_policy.revision
        for earlier in self._accepting[name]:
            if outcomes.get(earlier, "unmatched" if unchanged else "accept") == "accept":
                return _MAY_ACCEPT.format(name, earlier)
        return (
            _OWN_EDITS.format(name) if not entry and self._own_edits.could_explain(name, decision) else None
        )

    def _doubt(self, job: QueuedJob, rules: tuple[str, ...], why: str) -> None:
        self._report.in_doubt[job.job_id] = rules
        self._report.doubts[why] += 1


def _no_site_code(call: Call) -> None:
    raise AssertionError(f"rule {call.compiled.name} should have been left out")


def _left_out_accepting(rules: list[CompiledRule], left_out: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """For each rule, the earlier ones that are left out and whose `accept` would skip it."""
    found: dict[str, tuple[str, ...]] = {}
    earlier: list[CompiledRule] = []
    for rule in rules:
        # In an included file, it skips only the rest of that file.
        found[rule.name] = tuple(one.name for one in earlier if one.files == rule.files[: len(one.files)])
        if rule.name in left_out and (rule.accept or rule.dependencies.site_code):
            earlier.append(rule)
    return found


def _rejections(decision: Decision) -> dict[str, tuple[str, ...]]:
    results = decision.results
    return {one.rule: one.rejections for one in results if one.outcome == "reject" and one.mode == "enforce"}


def _finding(
    job: QueuedJob,
    rules: dict[str, tuple[str, ...]],
    entry: StoredDecision | None,
    altered: list[Edit] | None,
) -> Finding:
    cause = " ".join(dict.fromkeys(text for texts in rules.values() for text in texts))
    if entry and altered and (options := restoring_options(entry, altered)):
        change = f"Undo the change with `qalter {options} {job.job_id}`"
    else:
        change = "Undo the change with qalter" if altered else "Change it with qalter"
    return Finding(
        "violates",
        *(job.job_id, job.user, job.params.get("N", ""), job.submitted, job.version),
        cause=cause,
        remedy=f"{change}, or delete it with `qdel {job.job_id}`.",
        rules=tuple(rules),
        altered=None if altered is None else tuple(altered),
    )
