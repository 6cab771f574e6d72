"""Whether the cluster has the resources, queues and PEs that the policy names."""

import fnmatch
from collections.abc import Collection, Mapping

from jsvd.cluster.model import Complex
from jsvd.doctor.finding import Finding, error, ok, warning
from jsvd.install.starter import agrees, declaration, type_of
from jsvd.job.text import plural, suggest
from jsvd.policy.policy import Policy


def check_resources(policy: Policy, complexes: Mapping[str, Complex]) -> list[Finding]:
    found, types = [], policy.resources.types
    for name in sorted({*policy.site_resources, *policy.dependencies.resources}):
        rules = [rule.name for rule in policy.rules if name in rule.dependencies.resources]
        if name not in complexes:
            text = f"The cluster has no resource {name}{_named_by(rules)}.{suggest(name, complexes)}"
            fix = "Add it with `qconf -mc`, or take it out of the policy."
            found.append((error if rules else warning)("resources", text, fix))
        elif rules and complexes[name].requestable == "NO":
            text = f"No job may ask for {name}{_named_by(rules)}."
            fix = "Make it requestable with `qconf -mc`, or change the policy."
            found.append(warning("resources", text, fix))
    for name, complex_ in complexes.items():
        if agrees(complex_, policy.resources):
            continue
        fix = f"Under [resources], write: {declaration(complex_)}"
        if name not in types:
            if complex_.requestable != "NO":
                found.append(warning("resources", f"{name} is not declared, so rules cannot read it.", fix))
        elif types[name] != type_of(complex_):
            text = f"{name} is {types[name]} in the policy, but {complex_.type} in the cluster."
            found.append(error("resources", text, fix))
        else:
            shortcut = complex_.shortcut
            text = f"The policy does not know {shortcut} as {name}, so a client JSV misses such a request."
            found.append(warning("resources", text, fix))
    return found or [ok("resources", f"The policy agrees with all {len(complexes)} complexes.")]


def check_queues(policy: Policy, queues: Collection[str]) -> list[Finding]:
    named = {
        rule.name: {queue.partition("@")[0] for queue in rule.dependencies.queues} for rule in policy.rules
    }
    return _check_names("queues", "queue", "-aq", named, queues)


def check_pes(policy: Policy, pes: Collection[str]) -> list[Finding]:
    return _check_names("pes", "PE", "-ap", {rule.name: rule.dependencies.pes for rule in policy.rules}, pes)


def _check_names(
    check: str, noun: str, flag: str, named: Mapping[str, Collection[str]], present: Collection[str]
) -> list[Finding]:
    found, names = [], sorted({name for names in named.values() for name in names if name})
    for name in names:
        # What an expression such as `a*|!b` matches is left to the engine.
        if not fnmatch.filter(present, name) and not set(name) & set("|&!()"):
            rules = [rule for rule in named if name in named[rule]]
            text = f"The cluster has no {noun} {name}{_named_by(rules)}.{suggest(name, present)}"
            found.append(error(check, text, f"Change the policy, or add it with `qconf {flag}`."))
    text = f"All that the policy names exist: {', '.join(names)}." if names else "The policy names none."
    return found or [ok(check, text)]


def _named_by(rules: list[str]) -> str:
    names = ", ".join(f'"{rule}"' for rule in rules)
    return f", named by {plural('rule', len(rules))} {names}" if rules else ""
