"""Checks and compiles one `[[rule]]`."""

import contextlib
import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jsvd.expression import kinds
from jsvd.expression.dependencies import ANY_VARIABLE, Dependencies
from jsvd.expression.errors import ExpressionError
from jsvd.expression.namespace import Code, Let, Namespace
from jsvd.expression.template import template
from jsvd.job.text import suggest
from jsvd.policy.actions import assignments, removal
from jsvd.policy.policy import CompiledRule, Gate, SiteCode
from jsvd.policy.rule import Rule
from jsvd.policy.schema import ClusterSettings, RuleSettings, UsageSettings
from jsvd.policy.setup import Abandoned, Builder, Setup, compile_expression
from jsvd.policy.source import Location

_ACTIONS = ("unset", "default", "set", "note", "reject", "defer", "accept")


class RuleCompiler:
    """Compiles a policy's rules in order. They share one Namespace, so a rule can read the lets above it."""

    def __init__(
        self,
        namespace: Namespace,
        builtins: Mapping[str, Builder],
        cluster: ClusterSettings,
        usage: UsageSettings,
    ) -> None:
        self.namespace, self.builtins, self.cluster, self.usage = namespace, builtins, cluster, usage
        self._lets: dict[str, Location] = {}

    def gates(self, location: Location, when: str | bool | None) -> tuple[Gate, ...]:
        """The `when` of an include, if it has one."""
        if when is None:
            return ()
        self.namespace.has_item, self.namespace.each = False, None
        with self.namespace.recording(keep=False) as used:
            code = self._condition(location.within("when"), when)
        return (Gate(self.namespace.function(code), used),)

    def compile(
        self, location: Location, table: dict[str, Any], gates: tuple[Gate, ...] = ()
    ) -> CompiledRule | None:
        mistakes = len(location.source.mistakes)
        spec = location.validate(RuleSettings, table)
        if spec is None:
            return None
        namespace = self.namespace
        namespace.has_item = spec.each is not None
        namespace.each = spec.each
        rule = CompiledRule(location.name or "", location.line, spec.mode, spec.on_error, float(spec.timeout))
        rule.description, rule.gates = " ".join(spec.description.split()), gates
        namespace.found, namespace.limits = rule.dependencies, set()
        with namespace.recording() as rule.condition:
            self._conditions(location, spec, rule)
            namespace.found.add(*(gate.dependencies for gate in gates))
        if spec.reject or spec.defer:
            rule.refuses, rule.limits = True, tuple(sorted(namespace.limits))
        with namespace.recording() as staging:
            self._enforce_when(location.within("enforce_when"), spec, rule)
        actions = [key for key in _ACTIONS if key in table]
        if spec.use is None:
            self._actions(location, spec, rule)
            if not actions and not spec.let and len(location.source.mistakes) == mistakes:
                location.report(f"this rule does nothing: give it use, let, or one of {', '.join(_ACTIONS)}.")
        elif actions:
            location.within(actions[0]).report(
                f"a rule with use cannot have {actions[0]}: make it two rules."
            )
        else:
            self._use(location, spec, rule)
        if "with" in table and "use" not in table:
            location.within("with").report("`with` gives options to `use`, but this rule has no `use`.")
        if "timeout" in table and rule.action is not None and not isinstance(rule.action, SiteCode):
            location.within("timeout").report("only a Python rule and the jsv rule have a timeout.")
        elif "timeout" in table and spec.use is None:
            location.within("timeout").warn(
                "this has no effect: only a Python rule and the jsv rule have a timeout."
            )
        if spec.each:  # a let that reads `item` belongs to this rule alone
            namespace.lets = {name: let for name, let in namespace.lets.items() if not let.dependencies.item}
        if namespace.found.guards or spec.reject or spec.defer or spec.accept or spec.use:
            namespace.found.guards |= rule.condition.reads | staging.reads
        rule.sources.add(rule.dependencies)
        return rule

    def _expression(self, location: Location, value: object) -> Code:
        """An expression, or a TOML value that stands for itself."""
        if isinstance(value, str):
            return compile_expression(location, value, self.namespace)
        return self.namespace.literal(kinds.freeze(value))

    def _condition(self, location: Location, value: object) -> Code:
        code = self._expression(location, value)
        if isinstance(code.value, str):
            location.report("this is only text, so it is always true: remove the inner quotes.")
        return code

    def _enforce_when(self, location: Location, spec: RuleSettings, rule: CompiledRule) -> None:
        if spec.enforce_when is None:
            return
        code = self._condition(location, spec.enforce_when)
        if self.namespace.found.item:
            location.report("a rule has one mode for the whole job, so this cannot read item.")
        if spec.mode == "enforce":
            location.warn('the rule is enforced for every job anyway: add mode = "warn" or "audit".')
        else:
            rule.enforce_when = self.namespace.function(code)

    def _conditions(self, location: Location, spec: RuleSettings, rule: CompiledRule) -> None:
        """`let`, `when` and `each`. Whatever does not read `item` is worked out once, before `each`."""
        namespace = self.namespace
        for name, value in spec.let.items():
            here = location.within("let", name)
            if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
                here.report("a let's name is letters, digits and _, and begins with a letter.")
            elif name in namespace.lets:
                here.report(
                    f"let.{name} is already named above, at {self._lets[name].place}; choose another name."
                )
            self._lets[name] = here
            with namespace.recording(keep=False) as used:  # it counts only for the rules that read it
                code = self._expression(here, value)
            namespace.lets[name] = Let(code, used)
            rule.sources.add(used)
            (rule.item_lets if used.item else rule.lets).append((name, namespace.function(code)))
        if spec.when is not None:
            here = location.within("when")
            with namespace.recording() as used:
                code = self._condition(here, spec.when)
            setattr(rule, "item_when" if used.item else "when", namespace.function(code))
        if spec.each is not None:
            with namespace.recording() as used:
                code = self._expression(location.within("each"), spec.each)
            if used.item or not kinds.fits(code.kind, "list"):
                location.within("each").report("each needs a list or a table, and cannot read item.")
            rule.each = namespace.function(code)

    def _actions(self, location: Location, spec: RuleSettings, rule: CompiledRule) -> None:
        namespace = self.namespace
        rule.removals = [removal(location.within("unset"), path, namespace) for path in spec.unset]
        rule.assignments = assignments(location.within("default"), spec.default, namespace)
        rule.assignments += assignments(location.within("set"), spec.set, namespace)
        rule.accept = spec.accept
        for record in (Rule.note, Rule.reject, Rule.defer):
            key = record.__name__
            if (text := getattr(spec, key)) is not None:
                errors = [] if text.strip() else [ExpressionError("give the text that people will read.")]
                rule.messages.append(
                    (record, namespace.function(template(text, namespace, errors, message=True)))
                )
                location.within(key).report_errors(errors, text)

    def _use(self, location: Location, spec: RuleSettings, rule: CompiledRule) -> None:
        use = spec.use or ""
        setup = Setup(location, self.namespace, spec.with_, self.cluster, self.usage)
        file, colon, function = use.rpartition(":")
        if colon:
            path = setup.directory / file
            try:
                rule.action = SiteCode(path, function, source=location.source.files.read(path))
            except OSError as error:
                location.within("use").report(f"cannot read {path}: {error.strerror}.", use, 0, len(file))
                return
            rule.options = kinds.freeze(spec.with_)
            # Nothing says what a site's function reads, so it gets everything. The exception is the
            # snapshot, which is slow to take: it is taken only if the function's file mentions it.
            needs = Dependencies(site_code=True, reads={"groups"}, variables={ANY_VARIABLE})
            needs.cluster = needs.needs_cluster = b".cluster" in rule.action.source
            needs.past = bool(re.search(rb"\.past\b", rule.action.source))
            setup.declare(needs)
            self.namespace.found.add(*(let.dependencies for let in self.namespace.lets.values()))
        elif use in self.builtins:
            with contextlib.suppress(Abandoned):
                rule.action = self.builtins[use](setup)
        else:
            choices = f" There are {', '.join(self.builtins)}, and FILE.py:FUNCTION."
            hint = suggest(use, self.builtins) or choices
            location.within("use").report(f"there is no built-in rule {use}.{hint}", use)


def postpone_lets(rules: Sequence[CompiledRule]) -> None:
    """A let that only its own rule reads, and not in `when`, need not be computed unless `when` is true.

    Its value is the same, since `when` changes nothing. Such a let is often only a part of a message.
    """
    read_below: set[str] = set()
    for rule in reversed(rules):
        if rule.dependencies.site_code:  # it may read any let above it
            return
        if rule.when and not rule.enforce_when:  # `enforce_when` is also evaluated if `when` fails
            needed = read_below | rule.condition.lets
            rule.lets_after_when = [let for let in rule.lets if let[0] not in needed]
            rule.lets = [let for let in rule.lets if let[0] in needed]
        read_below |= rule.sources.lets
