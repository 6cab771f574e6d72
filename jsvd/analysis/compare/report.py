"""The result of a comparison, as `--json` prints it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from jsvd.analysis.compare.answers import OLD_AND_NEW, Answer, Cause, Trial, differing_fields, masked
from jsvd.analysis.compare.outside_inputs import outside_inputs
from jsvd.analysis.compare.pair import ComparedPolicy, host_user
from jsvd.analysis.compare.run import Comparison
from jsvd.analysis.jsv_policy import is_jsv
from jsvd.job.text import counted

_INPUT_NAMES = {"clock": "the clock", "groups": "this host's users and groups", "files": "files or commands"}


def report_of(comparison: Comparison) -> dict[str, Any]:
    """Its `edits` are still Edit objects."""
    pair, findings = comparison.pair, comparison.findings
    by_name = dict(zip(OLD_AND_NEW, pair.both, strict=True))
    looks_up = any("groups" in outside_inputs(compared.policy) for compared in pair.both)
    time_matters = comparison.search is not None and comparison.search.varies_time

    def job(trial: Trial, count: int) -> dict[str, Any]:
        user, groups, at = trial.circumstances
        chosen = not pair.has_jsv and (trial.job.circumstances.at or time_matters)
        when = datetime.fromtimestamp(at or 0).astimezone().isoformat() if chosen else None
        about = {"qsub": trial.job.line, "options": trial.job.options, "user": user, "groups": groups}
        return {"jobs": count, **about, "at": when}

    def group(trial: Trial, causes: list[Cause], count: int) -> dict[str, Any]:
        fields = [] if trial.refusals else differing_fields(trial.old, trial.new)
        # Any other field that differs here has a group of its own.
        fields = [field for field in fields if any(cause.subject == field for cause in causes)] or fields
        both = {name: _answer(name, by_name[name], getattr(trial, name), causes) for name in OLD_AND_NEW}
        unknown = (
            looks_up and bool(trial.job.circumstances.groups) and not host_user(trial.circumstances.user)
        )
        return {**job(trial, count), "fields": fields, **both, "invented_user": unknown}

    def fault(trial: Trial, causes: list[Cause], count: int) -> dict[str, Any]:
        name, subject = causes[0].old or causes[0].new or "old", causes[0].subject
        own = getattr(trial, name).faults
        exact = next((text for text in own if masked(text, ())[:20] == subject[:20]), subject)
        text, _, said = exact.partition("\n")
        return {"which": name, "fault": text, "stderr": said or None, **job(trial, count)}

    never = {
        name: [rule.name for rule in compared.policy.rules if rule.name not in findings.applied[name]]
        for name, compared in by_name.items()
    }
    return {
        **{name: str(compared.policy.path) for name, compared in by_name.items()},
        "side": pair.side,
        "seed": comparison.seed,
        "finished": comparison.finished,
        "jobs": findings.compared,
        "generated": findings.tried - comparison.real,
        "real": comparison.real,
        "differing": findings.differing(),
        "differences": [group(*one) for one in findings.groups("difference")],
        "wording": [group(*one) for one in findings.groups("wording")],
        "faults": [fault(*one) for one in findings.groups("fault")],
        "not_reached": {
            "rules": never,
            "inputs": list(dict.fromkeys(_inputs_not_varied(comparison))),
            "passed_over": dict(findings.passed_over),
        },
    }


def _answer(name: str, compared: ComparedPolicy, answer: Answer, causes: list[Cause]) -> dict[str, Any]:
    named = answer.refusers if answer.refused else [getattr(cause, name) for cause in causes]
    rules = [text[5:] for text in dict.fromkeys(named) if text.startswith("rule ")]
    return {
        "verdict": answer.verdict,
        "message": answer.message or None,
        "edits": [edit for edit in answer.edits if edit.field in answer.meaning],
        "rules": [] if is_jsv(compared.policy.path) else rules,
    }


def _inputs_not_varied(comparison: Comparison) -> Iterator[str]:
    pair = comparison.pair
    if pair.has_jsv:
        yield "The clock, the host's groups, and files: a JSV reads these as they are here and now."
    for compared in pair.both:
        policy = compared.policy
        if seen := outside_inputs(policy):
            yield f"{policy.path} seems to read {', '.join(_INPUT_NAMES[one] for one in seen)}."
        if any(rule.dependencies.site_code and rule.name not in compared.jsvs for rule in policy.rules):
            yield f"Whatever the Python rules of {policy.path} read for themselves."
        if counting := [rule.name for rule in policy.rules if rule.dependencies.counters]:
            yield f"Counts of earlier jobs ({', '.join(counting)}): each job was judged as the first."
        if policy.dependencies.past:
            yield f"What similar jobs used, which {policy.path} reads: `past` was absent for every job."
        if policy.dependencies.needs_cluster and not pair.cluster:
            yield f"The cluster, which {policy.path} reads: pass --cluster FILE."
        if compared.lookups:
            yield f"Other contents of the lookups ({', '.join(compared.lookups)}), and their outages."
        for name, error in compared.lookup_errors.items():
            yield f"The {name} lookup, which could not be read: {error.rstrip('.')}."
        if audited := [rule.name for rule in policy.rules if rule.mode != "enforce"]:
            yield f"What the rules in audit or warn mode would do ({', '.join(audited)})."
    if comparison.search and (left := comparison.search.guesses_left):
        yield f"{counted(left, 'use', commas=True)} of words found in the two: a larger -n tries them."
