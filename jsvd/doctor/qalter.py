"""Which rules a user can undo with qalter, which never calls a JSV."""

from collections.abc import Collection, Iterator, Mapping

from jsvd.cluster import parse
from jsvd.doctor.finding import Finding, ok, warning
from jsvd.job.dialect import Dialect
from jsvd.job.fields import FIELDS
from jsvd.policy.policy import Policy

# An engine with scopes ignores these words of jsv_allowed_mod. It has one for each scope instead, and any
# of them can change what a task gets.
_SCOPED_WORDS = {
    "l_hard": ("global_l_hard", "master_l_hard", "slave_l_hard"),
    "l_soft": ("global_l_soft",),
    "q_hard": ("global_q_hard", "master_q_hard", "slave_q_hard"),
    "q_soft": ("global_q_soft",),
    "masterq": ("master_q_hard",),
}
# The engines have no word for these fields, so qalter may change them unless it may change nothing at all.
_UNLISTED = {"args": "qalter JOB -- ARGS", "task_limit": "qalter -tc"}


def check_qalter(policy: Policy, configuration: Mapping[str, str], dialect: Dialect) -> list[Finding]:
    """`dialect` is that of the cell, whatever the policy says."""
    setting = configuration.get("jsv_allowed_mod", "none")
    if setting == "none":  # the engines read NONE as a list of one unknown word
        return [ok("qalter", "With this jsv_allowed_mod, qalter cannot undo any rule.")]
    allowed = parse.names(setting)
    found = [
        *_check_listed(policy, allowed, dialect),
        *_check_unlisted(policy),
        *_check_site_code(policy, allowed),
        *_check_ignored_words(allowed, dialect),
    ]
    if not found:
        doubt = "" if dialect.family else ", if this engine has Son of Grid Engine's words"
        found.append(ok("qalter", f"With this jsv_allowed_mod, qalter cannot undo any rule{doubt}."))
    if dialect.has_par:
        found.append(ok("qalter", "Like qsub -par, qalter -par always passes, and no rule sees it."))
    return found


def _words_that_open(field: str, allowed: Collection[str], dialect: Dialect) -> set[str]:
    """The words to take out of `allowed` so that qalter can no longer change the field."""
    needed = FIELDS[field].qalter.split()
    if not needed or not {*needed[:-1]} <= {*allowed}:
        return set()
    word = needed[-1]
    if dialect.scopes:
        return {*allowed}.intersection(_SCOPED_WORDS.get(word, [word]))
    return {*allowed}.intersection([word, "masterq"] if field == "queues" else [word])


def _check_listed(policy: Policy, allowed: Collection[str], dialect: Dialect) -> Iterator[Finding]:
    opened_by = {
        field: words
        for field in policy.dependencies.guards.intersection(FIELDS)
        if (words := _words_that_open(field, allowed, dialect))
    }
    kept = ",".join(word for word in allowed if not any(word in words for words in opened_by.values()))
    fix = f"With `qconf -mconf`, set: jsv_allowed_mod {kept or 'none'}"
    for rule in policy.rules:
        if changed := ", ".join(sorted(rule.dependencies.guards.intersection(opened_by))):
            text = f'Users can bypass rule "{rule.name}" with qalter, which may change {changed}.'
            yield warning("qalter", text, fix)


def _check_unlisted(policy: Policy) -> Iterator[Finding]:
    fix = (
        "If that matters, set jsv_allowed_mod none. Nothing else stops it, but that stops qhold and qrls too."
    )
    for rule in policy.rules:
        for field, command in _UNLISTED.items():
            if field in rule.dependencies.guards:
                text = (
                    f'Rule "{rule.name}" relies on {field}, which `{command}` may change whatever is listed.'
                )
                yield warning("qalter", text, fix)


def _check_site_code(policy: Policy, allowed: Collection[str]) -> Iterator[Finding]:
    site_rules = [f'"{rule.name}"' for rule in policy.rules if rule.dependencies.site_code]
    if site_rules and allowed:
        text = f"qalter may change {','.join(allowed)}; what {', '.join(site_rules)} guards cannot be seen."
        fix = "Take what your own code guards out of jsv_allowed_mod, with `qconf -mconf`."
        yield warning("qalter", text, fix)


def _check_ignored_words(allowed: Collection[str], dialect: Dialect) -> Iterator[Finding]:
    """Words that were kept from a cell of another engine, and so refuse what they are meant to allow."""
    for word, scoped in _SCOPED_WORDS.items():
        if dialect.scopes and word in allowed and scoped[0] not in allowed:
            text = f"This engine ignores {word} in jsv_allowed_mod, and still refuses that change."
            yield warning("qalter", text, f"To allow it, write {scoped[0]}. Otherwise take the word out.")
