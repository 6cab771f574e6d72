"""Which rules a user can undo with qalter, which never calls a JSV."""

from collections.abc import Mapping

from jsvd.cluster import parse
from jsvd.doctor.finding import Finding, ok, warning
from jsvd.job.fields import FIELDS
from jsvd.policy.policy import Policy


def check_qalter(policy: Policy, configuration: Mapping[str, str]) -> list[Finding]:
    allowed = parse.names(configuration.get("jsv_allowed_mod", "none"))
    open_to: dict[str, list[str]] = {}  # the fields that qalter may change, by the last word that they need
    for name, field in FIELDS.items():
        if (needed := field.qalter.split()) and {*needed} <= {*allowed}:
            open_to.setdefault(needed[-1], []).append(name)
    guards = [(rule, rule.dependencies.guards) for rule in policy.rules]
    guarded = {word for word in open_to for _, fields in guards if fields.intersection(open_to[word])}
    kept = ",".join(word for word in allowed if word not in guarded) or "none"
    found = []
    for rule, fields in guards:
        if words := [word for word in open_to if fields.intersection(open_to[word])]:
            changed = sorted(fields.intersection(field for word in words for field in open_to[word]))
            listed = ", ".join(changed)
            text = f'Users can bypass rule "{rule.name}" with qalter, which may change {listed}.'
            found.append(warning("qalter", text, f"With `qconf -mconf`, set: jsv_allowed_mod {kept}"))
    site_rules = [f'"{rule.name}"' for rule in policy.rules if rule.dependencies.site_code]
    if site_rules and allowed:
        text = f"qalter may change {','.join(allowed)}; what {', '.join(site_rules)} guards cannot be seen."
        fix = "Take what your own code guards out of jsv_allowed_mod, with `qconf -mconf`."
        found.append(warning("qalter", text, fix))
    return found or [ok("qalter", "With this jsv_allowed_mod, qalter cannot undo any rule.")]
