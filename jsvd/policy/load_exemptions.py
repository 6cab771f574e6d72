"""Checks the `[[exception]]`s of a policy's files, and gives each rule its own."""

import fnmatch
import time
from collections.abc import Mapping, Sequence

from jsvd.job.text import suggest
from jsvd.policy.exemptions import Exemption, Exemptions, end_of
from jsvd.policy.includes import Part
from jsvd.policy.policy import CompiledRule
from jsvd.policy.schema import ExceptionSettings
from jsvd.policy.source import Location


def load_exemptions(main: Part, rules: Mapping[str, CompiledRule]) -> list[Exemption]:
    exemptions: list[Exemption] = []
    numbers: dict[str, dict[int, None]] = {}  # by the name of a rule: its places in `exemptions`
    for part in main.walk():
        own = [name for name, rule in rules.items() if part.source.path in rule.files]
        for index, table in enumerate(part.content.exception):
            location = Location(part.source, index, array="exception")
            if spec := location.validate(ExceptionSettings, table):
                for pattern in spec.rules:
                    for name in _named(location.within("rules"), pattern, own, rules):
                        numbers.setdefault(name, {})[len(exemptions)] = None
                exemptions.append(_exemption(location, spec))
    indexes: dict[tuple[int, ...], Exemptions] = {}  # rules with the same exemptions share one
    for name, places in numbers.items():
        if (key := tuple(places)) not in indexes:
            indexes[key] = Exemptions(exemptions[place] for place in places)
        rule = rules[name]
        rule.exemptions = indexes[key]
        rule.dependencies.add(rule.exemptions.dependencies)
        rule.sources.add(rule.exemptions.dependencies)
    return exemptions


def _named(location: Location, pattern: str, own: list[str], rules: Mapping[str, object]) -> Sequence[str]:
    """The rules that a name or a pattern stands for, among those that the exception's file can reach."""
    if found := [pattern] if pattern in own else fnmatch.filter(own, pattern):
        return found
    if fnmatch.filter(rules, pattern):
        location.warn(f"{pattern} is not in this file, and an included file's exceptions reach no other.")
    else:
        location.warn(f"{pattern} names no rule.{suggest(pattern, own)}")
    return ()


def _exemption(location: Location, spec: ExceptionSettings) -> Exemption:
    ends = end_of(spec.until)
    if ends <= time.time():
        location.within("until").warn(f"this exception expired on {spec.until}: remove it, or extend it.")
    text = f"An exception spares this job{f' until {spec.until}' if spec.until else ''}: {spec.reason}"
    return Exemption(spec.users, spec.groups, spec.projects, ends, text)
