"""Compiles constants, names, and what follows a name: `.NAME` or `[KEY]`."""

import ast
import functools
import math
from collections.abc import Iterable

from jsvd.expression import kinds, samples
from jsvd.expression.compiler.result_samples import request_samples, with_lists
from jsvd.expression.compiler.walk import Walk, all_samples
from jsvd.expression.dependencies import ANY_VARIABLE
from jsvd.expression.namespace import UNKNOWN, Code
from jsvd.expression.operators import OPERATORS, TIME_PARTS
from jsvd.expression.samples import Samples
from jsvd.job.fields import FIELDS
from jsvd.job.past import MEMBERS as PAST
from jsvd.job.text import suggest

_TABLES = ("data", "let", "lookup", "cluster")
_WORDS = {"true": True, "false": False, "INFINITY": math.inf}


class Names(Walk):
    def item_samples(self) -> Samples:
        """What `item` can be."""
        raise NotImplementedError

    def on_Constant(self, node: ast.Constant) -> Code:
        if not isinstance(node.value, str | int | float | None):
            self.fail(node, "this kind of value is not allowed in an expression.")
        return self.namespace.literal(node.value)

    def on_List(self, node: ast.List | ast.Tuple | ast.Set) -> Code:
        codes = self.unify(node.elts, [self.visit(item) for item in node.elts])
        kind = f"list:{kinds.either([code.kind for code in codes])}"
        if all(code.value is not UNKNOWN for code in codes):
            return self.namespace.literal(tuple(code.value for code in codes), kind)
        examples = samples.bag(all_samples(codes))
        if all(len(code.samples) == 1 for code in codes):  # then each position has its own sort
            examples = samples.of([tuple(code.samples[0].value for code in codes)])
        return Code(f"({''.join(f'{code.source}, ' for code in codes)})", kind, examples=examples)

    on_Tuple = on_Set = on_List

    def on_Name(self, node: ast.Name) -> Code:
        name, namespace = node.id, self.namespace
        if name in self.loops:
            return self.loops[name]
        if field := FIELDS.get(name):
            namespace.found.reads.add(name)
            if name == "env":
                namespace.found.variables.add(ANY_VARIABLE)
            if name in ("l", "soft"):
                return Code(f"job.{name}", "table", examples=request_samples(namespace.resources))
            texts = field.kind in ("list", "table")
            return Code(f"job.{name}", f"{field.kind}:text" if texts else field.kind)
        if name in _WORDS:
            return self.namespace.literal(_WORDS[name])
        if name == "data":
            return self.namespace.literal(namespace.data)
        if name == "now":
            namespace.found.clock = True
            return Code("rule.now", "time")
        if name == "cluster":
            namespace.found.cluster = namespace.found.needs_cluster = True
            return Code(
                "rule.required_cluster()", "any", examples=samples.of([samples.ClusterPart(_snapshot())])
            )
        if name == "past":
            namespace.found.past = True
            members = {member: samples.OF_KIND[kind] for member, kind in PAST.items()}
            return Code("rule.past_as_table()", "any", examples=samples.of([members]))
        if name == "item" and namespace.has_item:
            namespace.found.item = True
            return Code("rule.item", "any", examples=self.item_samples())
        if name == "item":
            self.fail(node, "item has a value only in a rule with each.")
        if name in _TABLES:
            self.fail(node, f"write {name}.NAME.")
        prefixes = {**dict.fromkeys(namespace.resources.types, "l"), **dict.fromkeys(namespace.lets, "let")}
        hint = f" Did you mean {prefixes[name]}.{name}?" if name in prefixes else ""
        near = suggest(name, [*FIELDS, *_TABLES, *self.loops, "now", "item", "past", "None", *_WORDS])
        self.fail(node, f"unknown field {name}.{hint or f'{near} If it is text, quote it: {name!r}.'}")

    def on_Attribute(self, node: ast.Attribute) -> Code:
        if node.attr.startswith("_") and not (isinstance(node.value, ast.Name) and node.value.id == "env"):
            self.fail(node, f"write [{node.attr!r}] for a name that begins with _.", node.attr)
        return self.member(node, node.value, node.attr, node.attr)

    def member(self, node: ast.expr, owner_node: ast.expr, name: str, tail: str = "") -> Code:
        """`owner.name` or `owner['name']`."""
        namespace, key = self.namespace, self.namespace.constant(name)
        root = owner_node.id if isinstance(owner_node, ast.Name) and owner_node.id not in self.loops else ""
        if root in FIELDS:
            namespace.found.reads.add(root)
        if root in ("l", "soft"):
            full = self.resource(node, name, tail)
            kind = kinds.OF_RESOURCE[namespace.resources.types[full]]
            source = f"job.{root}.get({namespace.constant(full)})"
            return Code(source, kind, optional=frozenset({f"{root}.{full}"}))
        if root in ("env", "ac", "params"):
            if root == "env":
                namespace.found.variables.add(name)
            return Code(f"job.{root}.get({key})", "text")
        if root == "let":
            if name not in namespace.lets:
                self.fail(node, f"let.{name} is not defined above.{suggest(name, namespace.lets)}", tail)
            code, dependencies = namespace.lets[name]
            namespace.found.add(dependencies).lets.add(name)
            return code if code.value is not UNKNOWN else code._replace(source=f"rule.let_value({key})")
        if root == "lookup":
            if name not in namespace.lookups:
                self.fail(node, f"there is no [lookup.{name}].{suggest(name, namespace.lookups)}", tail)
            namespace.found.lookups.add(name)
            return Code(f"rule.lookup_value({key})", "any")
        if root == "past":
            if name not in PAST:
                self.fail(node, f"past has no {name}.{suggest(name, PAST)} It has {', '.join(PAST)}.", tail)
            namespace.found.past = True
            return Code(f"rule.past.{name}", PAST[name])
        owner = self.visit(owner_node)
        valid = _attribute_names(root, owner)
        if valid is not None and name not in valid:
            self.fail(node, f"{ast.unparse(owner_node)} has no {name}.{suggest(name, valid)}", tail)
        if isinstance(owner.value, dict):
            return self.namespace.literal(owner.value[name])
        kind = "number" if owner.kind == "time" else "any"
        examples = self.checked(node, samples.named, owner.samples, name)
        return Code(f"attribute({owner.source}, {key})", kind, examples=examples)

    def on_Subscript(self, node: ast.Subscript) -> Code:
        key = node.slice
        if isinstance(key, ast.Constant) and isinstance(key.value, str) and isinstance(node.value, ast.Name):
            return self.member(node, node.value, key.value)
        owner = self.visit(node.value)
        if kinds.base(owner.kind) not in ("list", "table", "text", *kinds.OPEN):
            self.fail(node, f"{kinds.noun(owner.kind)} has no items.")
        if isinstance(key, ast.Slice):
            bounds = [
                self.visit(part) if part else self.namespace.literal(None)
                for part in (key.lower, key.upper, key.step)
            ]
            examples = self.tried(node, OPERATORS["part"], owner, self.namespace.literal(1))
            for bound in bounds:
                self.tried(node, functools.partial(OPERATORS["part"], ()), bound)
            source = f"copied(rule.budget, part({', '.join(code.source for code in (owner, *bounds))}))"
            return Code(source, owner.kind, examples=with_lists(examples, owner.samples))
        chosen = self.visit(key)
        kind = kinds.item_kind(owner.kind)
        if isinstance(chosen.value, str) and isinstance(key, ast.Constant):
            examples = self.checked(node, samples.named, owner.samples, chosen.value)
            return Code(f"attribute({owner.source}, {chosen.source})", kind, examples=examples)
        self.tried(node, OPERATORS["index"], owner, chosen)
        self.check_key(key, owner, chosen)
        examples = samples.indexed(owner.samples, chosen.samples, ast.unparse(key), chosen.value)
        return Code(f"index({owner.source}, {chosen.source})", kind, examples=examples)


def _snapshot() -> type:
    from jsvd.cluster.snapshot import Snapshot  # slow to import, and most policies never need it

    return Snapshot


def _attribute_names(root: str, owner: Code) -> Iterable[str] | None:
    """The names that may follow a dot, where they are known at load."""
    if root == "cluster":
        return [
            name for name in {*dir(_snapshot()), *_snapshot().__annotations__} if not name.startswith("_")
        ]
    if isinstance(owner.value, dict):
        return list(owner.value)
    return TIME_PARTS if owner.kind == "time" else None if kinds.base(owner.kind) in ("table", "any") else ()
