"""Checks and compiles one `[[rule]]`."""

import keyword
from collections.abc import Mapping
from typing import Any

from jsvd.job.text import suggest
from jsvd.policy import kinds
from jsvd.policy.actions import assignments, removal
from jsvd.policy.errors import Flaw
from jsvd.policy.policy import CompiledRule, External
from jsvd.policy.rule import Rule
from jsvd.policy.schema import RuleSettings
from jsvd.policy.scope import Code, Scope
from jsvd.policy.setup import Abandoned, Builder, Setup, checked
from jsvd.policy.source import Place
from jsvd.policy.template import template

_ACTIONS = ("unset", "default", "set", "note", "reject", "defer", "accept")


class RuleCompiler:
    def __init__(self, scope: Scope, builtins: Mapping[str, Builder]) -> None:
        self.scope, self.builtins = scope, builtins
        self.let_needs: dict[str, set[str]] = {}

    def compile(self, place: Place, table: dict[str, Any]) -> CompiledRule | None:
        mistakes = len(place.source.mistakes)
        spec = place.validate(RuleSettings, table)
        if spec is None:
            return None
        scope = self.scope
        scope.needs, scope.limits, scope.named, scope.reads = set(), set(), set(), set()
        scope.has_item = spec.each is not None
        line = place.source.find(place.block, ())
        rule = CompiledRule(place.name or "", line, spec.mode, spec.on_error, float(spec.timeout))
        self._conditions(place, spec, rule)
        if spec.reject or spec.defer:
            rule.limits = tuple(sorted(scope.limits))
        actions = [key for key in _ACTIONS if key in table]
        if spec.use is None:
            self._actions(place, spec, rule)
            if not actions and not spec.let and len(place.source.mistakes) == mistakes:
                place.report(f"this rule does nothing: give it use, let, or one of {', '.join(_ACTIONS)}.")
        elif actions:
            place.within(actions[0]).report(f"a rule with use cannot have {actions[0]}: make it two rules.")
        else:
            self._use(place, spec, rule)
        if "with" in table and "use" not in table:
            place.within("with").report("with gives options to use, and this rule has no use.")
        if "timeout" in table and rule.action is not None and not isinstance(rule.action, External):
            place.within("timeout").report("only a Python rule and the jsv rule have a timeout.")
        scope.lets = (
            {name: let for name, let in scope.lets.items() if not let.per_item} if spec.each else scope.lets
        )
        rule.needs, rule.reads = frozenset(self._through_lets(scope.needs)), frozenset(scope.reads)
        rule.resources, rule.pes, queues = (
            frozenset(name for kind, name in scope.named if kind == wanted and name)
            for wanted in ("resource", "pe", "queue")
        )
        rule.queues |= queues
        return rule

    def _through_lets(self, needs: set[str]) -> set[str]:
        inherited = (self.let_needs.get(need[4:], set()) for need in needs if need.startswith("let."))
        return {need for need in needs.union(*inherited) if need != "item" and not need.startswith("let.")}

    def _expression(self, place: Place, value: object) -> tuple[Code, set[str]]:
        """An expression, or a TOML value that stands for itself; and what it alone needs."""
        scope = self.scope
        outer, scope.needs = scope.needs, set()
        if isinstance(value, str):
            code = checked(place, value, scope)
        else:
            value = kinds.freeze(value)
            code = Code(scope.constant(value), kinds.kind_of(value), value)
        needs, scope.needs = scope.needs, outer | scope.needs
        return code, needs

    def _conditions(self, place: Place, spec: RuleSettings, rule: CompiledRule) -> None:
        """`let`, `when` and `each`. Whatever does not read `item` is worked out once, before `each`."""
        scope = self.scope
        for name, value in spec.let.items():
            here = place.within("let", name)
            if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
                here.report("a let's name is letters, digits and _, and begins with a letter.")
            elif name in scope.lets:
                here.report(f"let.{name} is already named above; choose another name.")
            code, needs = self._expression(here, value)
            per_item = "item" in needs
            self.let_needs[name] = self._through_lets(needs)
            (rule.item_lets if per_item else rule.lets).append((name, scope.let(name, code, per_item)))
        if spec.when is not None:
            code, needs = self._expression(place.within("when"), spec.when)
            if isinstance(code.value, str):
                place.within("when").report(
                    "this is only text, so it is always true: remove the inner quotes."
                )
            setattr(rule, "item_when" if "item" in needs else "when", scope.function(code))
        if spec.each is not None:
            code, needs = self._expression(place.within("each"), spec.each)
            if "item" in needs or not kinds.fits(code.kind, "list"):
                place.within("each").report("each needs a list or a table, and cannot read item.")
            rule.each = scope.function(code)

    def _actions(self, place: Place, spec: RuleSettings, rule: CompiledRule) -> None:
        scope = self.scope
        rule.removals = [removal(place.within("unset"), path, scope) for path in spec.unset]
        rule.assignments = assignments(place.within("default"), spec.default, scope)
        rule.assignments += assignments(place.within("set"), spec.set, scope)
        rule.writes = frozenset([field for field, _ in rule.removals] + [a.field for a in rule.assignments])
        rule.accept = spec.accept
        for record in (Rule.note, Rule.reject, Rule.defer):
            key = record.__name__
            if (text := getattr(spec, key)) is not None:
                flaws: list[Flaw] = [] if text.strip() else [Flaw("give the text that people will read.")]
                rule.messages.append((record, scope.function(template(text, scope, flaws, message=True))))
                place.within(key).report_flaws(flaws, text)

    def _use(self, place: Place, spec: RuleSettings, rule: CompiledRule) -> None:
        use = rule.use = spec.use or ""
        rule.repeatable = False
        setup = Setup(place, self.scope, spec.with_)
        file, colon, function = use.rpartition(":")
        if colon:
            path = setup.directory / file
            try:
                rule.action = External(path, function, source=path.read_bytes())
            except OSError as error:
                place.within("use").report(f"cannot read {path}: {error.strerror}.", use, 0, len(file))
                return
            rule.options = kinds.freeze(spec.with_)
            # Nothing says what a site's function reads, so it gets all but the snapshot, which is dear.
            setup.need("groups", "env.*", *(f"let.{name}" for name in self.scope.lets))
            setup.need(*["cluster"] * (b".cluster" in rule.action.source))
        elif use in self.builtins:
            try:
                rule.action = self.builtins[use](setup)
            except Abandoned:
                return
            rule.writes, rule.queues = frozenset(setup.writes), frozenset(setup.queues)
            rule.repeatable = setup.repeatable
        else:
            hint = (
                suggest(use, self.builtins) or f" There are {', '.join(self.builtins)}, and FILE.py:FUNCTION."
            )
            place.within("use").report(f"there is no built-in rule {use}.{hint}", use)
