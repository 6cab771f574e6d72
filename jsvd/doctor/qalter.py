"""Which rules a user can undo with qalter, which never calls a JSV."""

from collections.abc import Mapping

from jsvd.cluster import parse
from jsvd.doctor.finding import Finding, ok, warning
from jsvd.job.fields import FIELDS
from jsvd.policy.policy import Policy


def check_qalter(policy: Policy, configuration: Mapping[str, str]) -> list[Finding]:
    allowed = parse.names(configuration.get("jsv_allowed_mod", "none"))
    open_to: dict[str, list[str]] = {}  # by the last of the words that a field needs: those fields
    for name, field in FIELDS.items():
        if (needed := field.qalter.split()) and {*needed} <= {*allowed}:
            open_to.setdefault(needed[-1], []).append(name)
    at_stake = [(rule, rule.dependencies.guards) for rule in policy.rules]
    guarded = {word for word in open_to for _, fields in at_stake if fields.intersection(open_to[word])}
    kept = ",".join(word for word in allowed if word not in guarded) or "none"
    found = []
    for rule, fields in at_stake:
        if words := [word for word in open_to if fields.intersection(open_to[word])]:
            changed = sorted(fields.intersection(field for word in words for field in open_to[word]))
            text = (
                f'Users can get round rule "{rule.name}" with qalter, which may change {", ".join(changed)}.'
            )
            found.append(warning("qalter", text, f"With `qconf -mconf`, set: jsv_allowed_mod {kept}"))
    opaque = [f'"{rule.name}"' for rule in policy.rules if rule.dependencies.site_code]
    if opaque and allowed:
        text = f"qalter may change {','.join(allowed)}; what {', '.join(opaque)} guards cannot be seen."
        found.append(
            warning(
                "qalter", text, "Take what your own code guards out of jsv_allowed_mod, with `qconf -mconf`."
            )
        )
    return found or [ok("qalter", "jsv_allowed_mod lets it undo no rule.")]
