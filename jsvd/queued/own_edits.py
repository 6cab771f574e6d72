"""Whether the policy's own edits could be why it now rejects a job, for a job that the history lacks.

A rule sees a queued job differently than at its submission if something that it reads was changed by itself
or a later rule, or if an earlier rule changes the job a second time. Only Dependencies says what a rule reads
and writes, so the answer errs toward "yes".

A *part* of a job is a field, or one resource of `l` or `soft`.
"""

from collections.abc import Collection, Iterable

from jsvd.expression.dependencies import Dependencies
from jsvd.job.edits import as_sent, read_path
from jsvd.job.job import Job
from jsvd.policy.decision import Decision
from jsvd.policy.policy import CompiledRule, Policy
from jsvd.queued.left_out import may_enforce
from jsvd.queued.queued_job import SHOWN_FIELDS

Parts = set[tuple[str, str | None]]  # a field, and a resource or None for all of it

# A change to one of these can change the others.
_TOGETHER = {"slots": "pe", "max_slots": "pe", "master_queues": "queues"}


class OwnEdits:
    def __init__(self, policy: Policy, left_out: Collection[str]) -> None:
        self._policy, self._left_out = policy, left_out
        self._rules = list(filter(may_enforce, policy.rules))
        self._writes = {rule.name: _written(rule) for rule in self._rules}
        everything = set().union(*self._writes.values())
        self._unaffected = {
            rule.name
            for rule in self._rules
            if rule.name not in left_out and not _overlap(_parts(rule.condition.reads, rule), everything)
        }
        """Rules that apply to a job now exactly if they did at its submission."""
        self._possible_causes: dict[str, tuple[Parts, list[CompiledRule]]] = {}

    def could_explain(self, name: str, decision: Decision) -> bool:
        """`name` is a rule that rejected the job in `decision`."""
        if name not in self._possible_causes:
            self._possible_causes[name] = self._find_possible_causes(name)
        reads, writers = self._possible_causes[name]
        applied = {result.rule for result in decision.results}
        if any(result.accepts or result.error for result in decision.results):  # the rest did not run
            applied |= self._unaffected
        job = Job(as_sent(decision.draft))
        for rule in writers:
            if (rule.name in applied or rule.name not in self._unaffected) and not _only_removes_others(
                rule, job
            ):
                return True
        for result, edits in decision.edits_by_rule() if decision.draft.change_log else ():
            if result.rule == name:
                break
            changed = (edit.field.partition(".") for edit in edits)
            if _overlap(reads, {(_TOGETHER.get(field, field), key or None) for field, _, key in changed}):
                return True
        return False

    def _find_possible_causes(self, name: str) -> tuple[Parts, list[CompiledRule]]:
        """What the rejection rests on, and the rules that may have changed that after it was read."""
        at = next(index for index, rule in enumerate(self._rules) if rule.name == name)
        rule = self._rules[at]
        # Each is something that was read, and where. An earlier `accept` decides whether the rule is reached.
        readings = [(at, _parts(rule.dependencies.reads, rule))]
        for index, earlier in enumerate(self._rules[:at]):
            if earlier.accept:
                readings.append((index, _parts(earlier.condition.reads, earlier)))
            for let in (self._policy.lets[name] for name, _ in earlier.lets if name in self._policy.lets):
                if let.reads <= rule.dependencies.reads and let.resources <= rule.dependencies.resources:
                    readings.append((index, _named_parts(let.reads, let)))
        writers = [
            writer
            for index, writer in enumerate(self._rules)
            if any(
                _overlap(parts, self._writes[writer.name]) and self._ran_after(start, index, at)
                for start, parts in readings
            )
        ]
        return set().union(*(parts for _, parts in readings)), writers

    def _ran_after(self, reader: int, writer: int, rejecting: int) -> bool:
        """If an earlier rule accepted the job, no rule after that one ran."""
        return writer == reader if reader != rejecting and self._rules[reader].accept else writer >= reader


def _written(rule: CompiledRule) -> Parts:
    uses = rule.dependencies
    if uses.site_code or "params" in uses.writes:
        return {(_TOGETHER.get(field, field), None) for field in SHOWN_FIELDS - {"user", "group", "groups"}}
    return _parts(uses.writes, rule)


def _parts(fields: Iterable[str], rule: CompiledRule) -> Parts:
    """A built-in rule, `each` and a pattern in `unset` reach resources that the rule does not spell out."""
    reaches_any = rule.action or rule.each or any(keys for _, keys in rule.removals)
    return _named_parts(fields, Dependencies() if reaches_any else rule.dependencies)


def _named_parts(fields: Iterable[str], uses: Dependencies) -> Parts:
    parts: Parts = set()
    for field in fields:
        if field in ("l", "soft") and uses.resources:
            parts |= {(field, name) for name in uses.resources}
        else:
            parts.add((_TOGETHER.get(field, field), None))
    return parts


def _overlap(some: Parts, others: Parts) -> bool:
    return any(a == b and (x == y or None in (x, y)) for a, x in some for b, y in others)


def _only_removes_others(rule: CompiledRule, job: Job) -> bool:
    """Whether all that the rule does is to unset fields which this job has."""
    if rule.action or rule.assignments:
        return False
    return all(keys is None and read_path(job, field) for field, keys in rule.removals)
