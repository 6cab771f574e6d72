"""Checks an expression, which is a subset of Python, and translates it to the source that runs for each job.

Theory of operation
-------------------
All the work is done once, when the policy loads. `translate` parses the text with Python's own parser.
`_Translator` then walks the tree from the leaves up, and returns a Code for each node. Finally
`Scope.function` turns the Code of the root into an ordinary function. For example, `l.h_vmem * slots > '1T'`
becomes

    lambda job, rule: (Gt(rule.budget, Mult(job.l.get(c1), job.slots), c2))

where c1 is "h_vmem" and c2 is Size("1T"). For each job, only this function runs.

Terms:

- A *Code* is a checked expression: its Python source, its kind, and its value if that is already known.
- A *kind* is the type of an expression, such as `size` or `list:text`: see `kinds`. The kind `any` is for
  values whose type is known only at run time, such as a lookup's. It passes every check.
- A Code's *samples* are examples of the values that it can have, on which each operation is tried out.
- A *literal* is a Code whose value is known at load: a constant, a list of constants, or an entry of [data].
- A value is *absent* if it is None, like a resource that the job did not request. Python would raise an
  error for `None > 1`, so ordering and arithmetic are translated to calls of the functions in `operators`.
- The *Scope* holds what the expression may name (resources, data, lets, lookups), and collects what it uses.

The walk does five things:

1. It allows only known syntax. A node of type X is handled by the method `on_X`, and a node with no such
   method is an error. The generated source holds only our own words: each string and number of the policy
   is stored in the Scope under a generated name. Text from a job is only ever a value, and is never parsed.
2. It checks kinds, so that comparing a size with a duration is an error at load, and not for some job.
   What only the samples show, such as a list that holds both, is a warning: see `samples`.
3. It converts quoted text. Beside a size, a duration or a time, a text literal is read as that kind
   (`unify`). So '1T' is parsed once, and a typing mistake in it is found at load.
4. It records in `scope.found` each field, variable and lookup that is read, and any use of the clock or the
   cluster. The reply cache and the hiding of secrets rely on this record, so a new name or function must
   add to it: see Dependencies.
5. It bounds the work. Loops and costly functions are charged to the job's Budget, and a part of a loop that
   does not depend on the loop's variable is worked out only once.

An error does not end the walk. `fail` raises it, the `visit` of that node adds it to the list of errors, and
the node becomes INVALID. The rest of the expression is still checked, so all errors are reported together.
"""

import ast
import functools
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NoReturn

from jsvd.expression import kinds, samples
from jsvd.expression.budget import Budget
from jsvd.expression.dependencies import ANY_VARIABLE
from jsvd.expression.errors import ExpressionError, Mismatch
from jsvd.expression.functions import FUNCTIONS, IN_MESSAGES, weigh
from jsvd.expression.meaning import read_as
from jsvd.expression.operators import OPERATORS, TIME_PARTS, items
from jsvd.expression.patterns import Patterns
from jsvd.expression.regexes import Regex
from jsvd.expression.results import request_samples, result_samples, with_lists
from jsvd.expression.samples import Samples
from jsvd.expression.scope import INVALID, UNKNOWN, Code, Scope
from jsvd.expression.windows import Window
from jsvd.job.fields import FIELDS
from jsvd.job.past import MEMBERS as PAST
from jsvd.job.text import plural, suggest
from jsvd.job.values import Duration, Size
from jsvd.job.verdicts import SIDES

LENGTH_LIMIT = 20_000
_TABLES = ("data", "let", "lookup", "cluster")
_WORDS = {"true": True, "false": False, "INFINITY": math.inf}
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_METHOD_HINT = " For a prefix or a suffix, use matches(text, 'abc*')."
_SIGNS = {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%"}
# The work of each node in a loop's body, apart from what it charges for itself: see `budget`.
_STEPS: dict[type, int] = {ast.Call: 5, ast.BinOp: 10, ast.Compare: 5, ast.Subscript: 4, ast.Attribute: 3}
_WORTH_KEEPING = (
    ast.Call,
    ast.BinOp,
    ast.Compare,
    ast.Subscript,
    ast.ListComp,
    ast.GeneratorExp,
    ast.SetComp,
)


def translate(text: str, scope: Scope, errors: list[ExpressionError], message: bool = False) -> Code:
    """Adds every mistake in `text` to `errors`; the code is of use only if they are all warnings."""
    flat = text.replace("\n", " ").replace("\r", " ")
    line = flat.lstrip()
    margin = len(flat) - len(line)
    try:
        if len(line) > LENGTH_LIMIT:
            raise SyntaxError(f"it is over {LENGTH_LIMIT:,} characters long; put long lists under [data]")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(line, mode="eval").body
        scope.parsed.append(tree)
        code = _Translator(line, margin, scope, errors, message).visit(tree)
        if code.source.count("(") > 90:
            compile(code.source, "policy", "eval")  # Python has a limit on nesting
        return code
    except SyntaxError as error:
        at = min(len(flat), margin + max(0, (error.offset or len(line) + 1) - 1))
        problem = f"cannot read this expression: {_syntax_hint(line, error)}."
        errors.append(ExpressionError(problem, at, at + 1))
    except (RecursionError, MemoryError, ValueError):
        errors.append(ExpressionError("this expression is nested too deeply, or has an invalid character."))
    return INVALID


def _syntax_hint(line: str, error: SyntaxError) -> str:
    near = line[max(0, (error.offset or 1) - 2) :]
    if "=~" in line or "!~" in line or "~=" in line or re.search(r"(?i)\s(~|like|matches)\s+['\"/]", line):
        return (
            "to test text against a pattern, write matches(name, 'abc*') or regex(name, '^abc'); "
            "for a directory, under(cwd, '/abc')"
        )
    if "&&" in near[:4] or "||" in near[:4] or near.lstrip().startswith("!"):
        return "write and, or and not as words"
    if near[1:2] == "=":
        return "compare with ==, not ="
    if "decimal literal" in error.msg or "leading zeros" in error.msg or near[1:2] == ":":
        return "put a size or a duration in quotes, as '4G' or '4:00:00'"
    return error.msg


class _Translator:
    """Walks one expression. `line` is its text, without the first `margin` characters of white space."""

    def __init__(
        self, line: str, margin: int, scope: Scope, errors: list[ExpressionError], message: bool
    ) -> None:
        self.message = message  # whether the expression is part of one
        self.steps = 0  # the work of the nodes so far, were they in a loop
        self.line, self.margin, self.scope, self.errors = line, margin, scope, errors
        self.loops: dict[str, Code] = {}  # the variables of the loops around the current node
        self.tested: set[str] = set()  # the resources that have been tested with `is None`

    def fail(self, node: ast.expr, message: str, tail: str = "") -> NoReturn:
        raise self.mistake(node, message, tail)

    def mistake(self, node: ast.expr, message: str, tail: str = "", warning: bool = False) -> ExpressionError:
        """`tail` narrows the caret to the node's last word."""
        # The parser counts bytes, and the caret counts characters.
        start, end = (
            self.margin + len(self.line.encode()[:offset].decode())
            for offset in (node.col_offset, node.end_col_offset)
        )
        return ExpressionError(message, end - len(tail) if tail else start, end, warning)

    def checked(self, node: ast.expr, trial: Callable[..., Samples], *args: Any) -> Samples:
        """The samples that `trial` gives. If it finds a Mismatch, that is a warning."""
        try:
            return trial(*args)
        except Mismatch as error:
            self.errors.append(self.mistake(node, samples.warning(error), warning=True))
            return samples.of_kind("any")

    def tried(self, node: ast.expr, call: Callable[..., Any], *codes: Code) -> Samples:
        return self.checked(node, samples.tried, call, *(code.samples for code in codes))

    def visit(self, node: ast.expr) -> Code:
        method: Callable[[Any], Code] | None = getattr(self, f"on_{type(node).__name__}", None)
        try:
            if method is None:
                self.fail(node, "this Python syntax is not allowed in an expression.")
            before, self.steps = self.steps, self.steps + _STEPS.get(type(node), 0)
            code = method(node)
            if self.loops and code.value is UNKNOWN and self.is_invariant(node):
                self.steps = before + 1
                key = f"{node.col_offset}, {node.end_col_offset}"
                once = f"(kept[{key}] if ({key}) in kept else kept.setdefault(({key}), {code.source}))"
                return code._replace(source=once)
            return code
        except ExpressionError as error:
            self.errors.append(error)
            return INVALID

    def is_invariant(self, node: ast.expr) -> bool:
        """Whether this is work that would be the same on each turn of the loops around it."""
        names = (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
        return isinstance(node, _WORTH_KEEPING) and self.loops.keys().isdisjoint(names)

    def read_as(self, node: ast.expr, code: Code, kind: str) -> Code:
        """Text known at load, read as the size, duration, time or window that it stands for."""
        reader = kinds.READERS.get(kind)
        is_convertible = isinstance(code.value, str) or (kind == "window" and code.value is not UNKNOWN)
        if reader is None or not is_convertible:
            return code
        try:
            return self.scope.literal(reader(code.value))
        except (TypeError, ValueError) as error:
            self.fail(node, f"{error}.")

    def unify(self, nodes: Iterable[ast.expr], codes: list[Code]) -> list[Code]:
        """If one of `codes` is a size, a duration or a time, read the text literals among them as that."""
        kind = next((code.kind for code in codes if code.kind in kinds.READERS), "")
        return [self.read_as(node, code, kind) for node, code in zip(nodes, codes, strict=True)]

    def meeting(self, codes: list[Code]) -> list[Code]:
        """Operands that may meet text. The 0 in `l.h_rt or 0` becomes a duration, so '30m' is minutes."""
        if not any(samples.sorts(code.samples) & {str, object} for code in codes):
            return codes
        return [as_one_kind(code, self.scope) for code in codes]

    def weighed(self, code: Code) -> Code:
        """An operand that will be gone through whole, with the charge for that."""
        return code._replace(source=f"{self.scope.constant(weigh)}(rule.budget, {code.source})")

    def strictness(self, *codes: Code) -> tuple[bool, str]:
        """The `strict` of an operation on these (see `meaning`), and the source that passes it."""
        strict = not samples.has_job_text(*(code.samples for code in codes))
        return strict, "" if strict else ", strict=False"

    @staticmethod
    def derived(source: str, kind: str, examples: Samples, *parts: Code) -> Code:
        """Code that is absent whenever one of `parts` is."""
        return Code(source, kind, UNKNOWN, frozenset().union(*(part.optional for part in parts)), examples)

    def on_Constant(self, node: ast.Constant) -> Code:
        if not isinstance(node.value, str | int | float | None):
            self.fail(node, "this kind of value is not allowed in an expression.")
        return self.scope.literal(node.value)

    def on_List(self, node: ast.List | ast.Tuple | ast.Set) -> Code:
        codes = self.unify(node.elts, [self.visit(item) for item in node.elts])
        kind = f"list:{kinds.either([code.kind for code in codes])}"
        if all(code.value is not UNKNOWN for code in codes):
            return self.scope.literal(tuple(code.value for code in codes), kind)
        examples = samples.bag(_union(codes))
        if all(len(code.samples) == 1 for code in codes):  # then each position has its own sort
            examples = samples.of([tuple(code.samples[0].value for code in codes)])
        return Code(f"({''.join(f'{code.source}, ' for code in codes)})", kind, examples=examples)

    on_Tuple = on_Set = on_List

    def on_Name(self, node: ast.Name) -> Code:
        name, scope = node.id, self.scope
        if name in self.loops:
            return self.loops[name]
        if field := FIELDS.get(name):
            scope.found.reads.add(name)
            if name == "env":
                scope.found.variables.add(ANY_VARIABLE)
            if name in ("l", "soft"):
                return Code(f"job.{name}", "table", examples=request_samples(scope.resources))
            texts = field.kind in ("list", "table")
            return Code(f"job.{name}", f"{field.kind}:text" if texts else field.kind)
        if name in _WORDS:
            return self.scope.literal(_WORDS[name])
        if name == "data":
            return self.scope.literal(scope.data)
        if name == "now":
            scope.found.clock = True
            return Code("rule.now", "time")
        if name == "cluster":
            scope.found.cluster = scope.found.needs_cluster = True
            return Code(
                "rule.required_cluster()", "any", examples=samples.of([samples.ClusterPart(_snapshot())])
            )
        if name == "past":
            scope.found.past = True
            members = {member: samples.OF_KIND[kind] for member, kind in PAST.items()}
            return Code("rule.past_as_table()", "any", examples=samples.of([members]))
        if name == "item" and scope.has_item:
            scope.found.item = True
            return Code("rule.item", "any", examples=_item_samples(scope))
        if name == "item":
            self.fail(node, "item has a value only in a rule with each.")
        if name in _TABLES:
            self.fail(node, f"write {name}.NAME.")
        prefixes = {**dict.fromkeys(scope.resources.types, "l"), **dict.fromkeys(scope.lets, "let")}
        hint = f" Did you mean {prefixes[name]}.{name}?" if name in prefixes else ""
        near = suggest(name, [*FIELDS, *_TABLES, *self.loops, "now", "item", "past", "None", *_WORDS])
        self.fail(node, f"unknown field {name}.{hint or f'{near} If it is text, quote it: {name!r}.'}")

    def on_Attribute(self, node: ast.Attribute) -> Code:
        if node.attr.startswith("_") and not (isinstance(node.value, ast.Name) and node.value.id == "env"):
            self.fail(node, f"write [{node.attr!r}] for a name that begins with _.", node.attr)
        return self.member(node, node.value, node.attr, node.attr)

    def member(self, node: ast.expr, owner_node: ast.expr, name: str, tail: str = "") -> Code:
        """`owner.name` or `owner['name']`."""
        scope, key = self.scope, self.scope.constant(name)
        root = owner_node.id if isinstance(owner_node, ast.Name) and owner_node.id not in self.loops else ""
        if root in FIELDS:
            scope.found.reads.add(root)
        if root in ("l", "soft"):
            full = self.resource(node, name, tail)
            kind = kinds.OF_RESOURCE[scope.resources.types[full]]
            source = f"job.{root}.get({scope.constant(full)})"
            return Code(source, kind, optional=frozenset({f"{root}.{full}"}))
        if root in ("env", "ac", "params"):
            if root == "env":
                scope.found.variables.add(name)
            return Code(f"job.{root}.get({key})", "text")
        if root == "let":
            if name not in scope.lets:
                self.fail(node, f"let.{name} is not defined above.{suggest(name, scope.lets)}", tail)
            code, dependencies = scope.lets[name]
            scope.found.add(dependencies)
            return code if code.value is not UNKNOWN else code._replace(source=f"rule.let_value({key})")
        if root == "lookup":
            if name not in scope.lookups:
                self.fail(node, f"there is no [lookup.{name}].{suggest(name, scope.lookups)}", tail)
            scope.found.lookups.add(name)
            return Code(f"rule.lookup_value({key})", "any")
        if root == "past":
            if name not in PAST:
                self.fail(node, f"past has no {name}.{suggest(name, PAST)} It has {', '.join(PAST)}.", tail)
            scope.found.past = True
            return Code(f"rule.past.{name}", PAST[name])
        owner = self.visit(owner_node)
        valid = _attribute_names(root, owner)
        if valid is not None and name not in valid:
            self.fail(node, f"{ast.unparse(owner_node)} has no {name}.{suggest(name, valid)}", tail)
        if isinstance(owner.value, dict):
            return self.scope.literal(owner.value[name])
        kind, examples = (
            "number" if owner.kind == "time" else "any",
            self.checked(node, samples.named, owner.samples, name),
        )
        return Code(f"attribute({owner.source}, {key})", kind, examples=examples)

    def resource(self, node: ast.expr, name: str, tail: str = "") -> str:
        try:
            return resource_name(name, self.scope)
        except ExpressionError as error:
            self.fail(node, error.message, tail)

    def on_Subscript(self, node: ast.Subscript) -> Code:
        key = node.slice
        if isinstance(key, ast.Constant) and isinstance(key.value, str) and isinstance(node.value, ast.Name):
            return self.member(node, node.value, key.value)
        owner = self.visit(node.value)
        if kinds.base(owner.kind) not in ("list", "table", "text", *kinds.OPEN):
            self.fail(node, f"{kinds.noun(owner.kind)} has no items.")
        if isinstance(key, ast.Slice):
            bounds = [
                self.visit(part) if part else self.scope.literal(None)
                for part in (key.lower, key.upper, key.step)
            ]
            examples = self.tried(node, OPERATORS["part"], owner, self.scope.literal(1))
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

    def check_key(self, node: ast.expr, owner: Code, key: Code) -> None:
        if any(isinstance(s.value, dict) for s in owner.samples) and not kinds.fits(key.kind, "key"):
            problem = f"a table's keys are text, so {kinds.noun(key.kind)} is never one of them."
            self.errors.append(self.mistake(node, problem, warning=True))

    def on_BoolOp(self, node: ast.BoolOp) -> Code:
        codes = [self.visit(value) for value in node.values]
        if isinstance(node.op, ast.Or):
            codes = self.unify(node.values, codes)
        word = " or " if isinstance(node.op, ast.Or) else " and "
        source = word.join(code.source for code in codes)
        return Code(f"({source})", kinds.either([code.kind for code in codes]), examples=_union(codes))

    def on_IfExp(self, node: ast.IfExp) -> Code:
        yes, no = self.unify((node.body, node.orelse), [self.visit(node.body), self.visit(node.orelse)])
        source = f"({yes.source} if {self.visit(node.test).source} else {no.source})"
        return Code(source, kinds.either([yes.kind, no.kind]), examples=_union([yes, no]))

    def on_UnaryOp(self, node: ast.UnaryOp) -> Code:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Not):
            return Code(f"(not {operand.source})", "bool")
        if not isinstance(node.op, ast.USub) or not kinds.fits(operand.kind, "amount"):
            self.fail(node, "only a number, a size or a duration can be negated, with -.")
        if isinstance(operand.value, int | float):
            return self.scope.literal(-operand.value)
        examples = self.tried(node, OPERATORS["Mult"], operand, self.scope.literal(-1))
        return self.derived(f"Mult({operand.source}, -1)", operand.kind, examples, operand)

    def on_BinOp(self, node: ast.BinOp) -> Code:
        name = type(node.op).__name__
        if name not in _SIGNS:
            self.fail(node, f"expressions have only the operators {' '.join(_SIGNS.values())}.")
        left, right = self.visit(node.left), self.visit(node.right)
        if left.kind == "time" and isinstance(right.value, str):
            right = self.read_as(node.right, right, "time" if right.value[4:5] == "-" else "duration")
        left, right = self.unify((node.left, node.right), [left, right])
        kind = kinds.result(name, left.kind, right.kind)
        if kind is None:
            has_text = "text" in (left.kind, right.kind)
            hint = " Read text with number(), size() or duration()." if has_text else ""
            operation = f"{kinds.noun(left.kind)} {_SIGNS[name]} {kinds.noun(right.kind)}"
            self.fail(node, f"{operation} has no meaning.{hint}")
        if name in ("Div", "FloorDiv", "Mod") and right.value == 0:
            self.fail(node, "this divides by zero.")
        left, right = self.meeting([left, right])
        strict, flag = self.strictness(left, right)
        call, source = (
            OPERATORS[name],
            f"{name}({left.source}, {right.source}{flag if name == 'Add' else ''})",
        )
        examples = self.tried(
            node, functools.partial(call, strict=strict) if name == "Add" else call, left, right
        )
        if samples.sorts(examples) & {str, tuple, object} and name == "Add":
            source, examples = (
                f"copied(rule.budget, {source})",
                with_lists(examples, left.samples + right.samples),
            )
        if samples.sorts(examples) & {Size, Duration, datetime}:  # it may read text, or ask for the time zone
            self.steps += 60 if samples.sorts(_union([left, right])) & {str, datetime} else 10
        return self.derived(source, kind, examples, left, right)

    def on_Compare(self, node: ast.Compare) -> Code:
        operands = [(operand, self.visit(operand)) for operand in (node.left, *node.comparators)]
        # An operand in the middle is used twice. Written out twice, nested chains would double each time.
        shared = {}
        for position, (operand, code) in list(enumerate(operands))[1:-1]:
            if len(code.source) > 40:
                shared[position - 1] = f"m{operand.col_offset}", code.source
                operands[position] = operand, code._replace(source=f"m{operand.col_offset}")
        pairs = zip(node.ops, itertools.pairwise(operands), strict=True)
        tests = [self.compare(node, op, left, right) for op, (left, right) in pairs]
        for position, (name, source) in reversed(shared.items()):
            tests[position:] = [f"(lambda {name}: {' and '.join(tests[position:])})({source})"]
        return Code(f"({' and '.join(tests)})", "bool")

    def compare(self, node: ast.expr, op: ast.cmpop, *operands: tuple[ast.expr, Code]) -> str:
        """The source for one link of a chain such as `1 < slots <= 8`."""
        (first, left), (second, right) = operands
        if isinstance(op, ast.Is | ast.IsNot):
            if right.value is not None:
                self.fail(node, "`is` works only with None; compare other values with ==.")
            if kinds.base(left.kind) in ("list", "table", "bool") and isinstance(first, ast.Name):
                self.fail(node, f"{first.id} is never None: test it with `{first.id}` or `not {first.id}`.")
            self.tested |= left.optional
            self.scope.limits -= left.optional
            return f"({left.source} {'is' if isinstance(op, ast.Is) else 'is not'} None)"
        if isinstance(op, ast.In | ast.NotIn):
            if kinds.base(right.kind) not in ("list", "table", "text", *kinds.OPEN):
                self.fail(second, f"in needs a list, a table or text, not {kinds.noun(right.kind)}.")
            if right.source in ("job.l", "job.soft") and isinstance(left.value, str):
                self.resource(first, left.value)
            for value in right.value if isinstance(right.value, tuple) else ():
                self.check_pair(node, left, self.read_as(second, self.scope.literal(value), left.kind))
            if right.value is UNKNOWN and right.kind == "list:text":
                self.check_pair(node, left, right._replace(kind="text"))
            left = self.meeting([left, right._replace(value=UNKNOWN, examples=samples.items(right.samples))])[
                0
            ]
            self.tried(node, functools.partial(OPERATORS["contains"], Budget()), left, right)
            self.check_key(first, right, left)
            if _is_collection(left):
                left, right = self.weighed(left), self.weighed(right)
            test = f"contains(rule.budget, {left.source}, {right.source}{self.strictness(left, right)[1]})"
            return test if isinstance(op, ast.In) else f"not {test}"
        left, right = self.unify((first, second), [left, right])
        self.check_pair(node, left, right)
        left, right = self.meeting([left, right])
        strict, flag = self.strictness(left, right)
        if isinstance(op, _ORDERINGS):
            self.scope.limits |= (left.optional | right.optional) - self.tested
            self.tried(
                node, functools.partial(OPERATORS[type(op).__name__], Budget(), strict=strict), left, right
            )
            return f"{type(op).__name__}(rule.budget, {left.source}, {right.source}{flag})"
        is_short = isinstance(left.value, tuple) or isinstance(right.value, tuple)  # as in `args == []`
        if not is_short:
            left, right = (self.weighed(code) if _is_collection(code) else code for code in (left, right))
        sorts = samples.sorts(left.samples + right.samples)
        if (sorts == {str} and not strict) or not sorts & {str, object}:
            return f"({left.source} {'==' if isinstance(op, ast.Eq) else '!='} {right.source})"
        return f"{'' if isinstance(op, ast.Eq) else 'not '}equal({left.source}, {right.source}{flag})"

    def check_pair(self, node: ast.expr, left: Code, right: Code) -> None:
        """Check that two values can be compared, and record the name of a PE or a queue among them."""
        if not kinds.comparable(left.kind, right.kind):
            lists = "list" in (kinds.base(left.kind), kinds.base(right.kind))
            hint = " Use in." if lists else " Read text with number()." if left.kind == "text" else ""
            self.fail(node, f"{kinds.noun(left.kind)} is compared with {kinds.noun(right.kind)}.{hint}")
        if isinstance(right.value, str) and left.source == "job.pe":
            self.scope.found.pes.add(right.value)
        if isinstance(left.value, str) and right.source == "job.queues":
            self.scope.found.queues.add(left.value)
        if left.source == "job.side" and right.value not in (UNKNOWN, *SIDES):
            self.fail(node, "side is 'client' or 'server'.")

    def on_Call(self, node: ast.Call) -> Code:
        if isinstance(node.func, ast.Attribute):
            hint = suggest(node.func.attr, FUNCTIONS) or _METHOD_HINT
            self.fail(node.func, f"expressions have functions, not methods.{hint}", node.func.attr)
        name = ast.unparse(node.func)
        if name not in FUNCTIONS:
            hint = {"int": " Did you mean number?", "str": " Did you mean text?"}.get(name, "")
            self.fail(node.func, f"unknown function {name}.{hint or suggest(name, FUNCTIONS)}")
        function = FUNCTIONS[name]
        least, most = sum("?" not in kind for kind in function.takes), len(function.takes)
        if node.keywords or not least <= len(node.args) <= most:
            count = least if least == most else f"{least} to {most}"
            self.fail(node, f"{name} takes {count} {plural('argument', most)}, without names.")
        codes = [self.visit(arg) for arg in node.args]
        if "like?" in function.takes:
            codes = self.unify(node.args, codes)
        for position, (arg, wanted) in enumerate(zip(node.args, function.takes, strict=False)):
            kind = wanted.rstrip("?")
            code = codes[position] = self.read_as(arg, codes[position], kind)
            if kind == "like" and name in ("min", "max"):
                self.check_pair(node, codes[0], code)
            fits = (
                kinds.comparable(code.kind, codes[0].kind) if kind == "like" else kinds.fits(code.kind, kind)
            )
            if not fits:
                self.fail(arg, f"{name} cannot take {kinds.noun(code.kind)} here.")
        kind = function.gives
        if kind == "item" or (name in ("min", "max") and len(codes) == 1):
            kind = kinds.item_kind(codes[0].kind)
        elif kind == "like":
            kind = kinds.either([code.kind for code in codes]) if name in ("min", "max") else codes[0].kind
        if name in kinds.READERS and codes[0].kind == name:
            return codes[0]
        self.scope.found.clock |= function.clock == "exact"
        if name == "during" and isinstance(codes[0].value, Window):
            self.scope.found.windows.add(codes[0].value)
        elif function.clock == "minute":
            self.scope.found.minute = True
        if "like?" in function.takes:
            codes = self.meeting(codes)
        strict, flag = self.strictness(*codes) if function.orders else (True, "")
        regex = self.own_regex(node.args[1], codes[1]) if name in ("regex", "capture") else ""
        examples = self.checked(node, result_samples, name, [code.samples for code in codes], strict)
        sources = [code.source for code in codes]
        if name == "matches":
            sources[1] = self.own_patterns(codes[1])
        elif regex:
            sources[1] = regex
        elif name == "may_use":
            self.check_queue(node.args[0], codes[0].value)
        elif name == "text":
            sources[0] = self.weighed(codes[0]).source
        self.scope.found.reads |= function.reads
        sources[:0] = ["job"] * bool(function.reads)
        sources[:0] = ["rule.budget"] * function.costly + ["rule.timestamp"] * bool(function.clock)
        prefix = "m" if self.message and name in IN_MESSAGES else "f"
        return self.derived(f"{prefix}_{name}({', '.join(sources)}{flag})", kind, examples, *codes)

    def own_patterns(self, code: Code) -> str:
        """The source for the patterns of `matches`, which are compiled now if they are the policy's own."""
        patterns = code.value if isinstance(code.value, tuple) else (code.value,)
        if all(isinstance(pattern, str) for pattern in patterns):
            return self.scope.constant(Patterns(None, patterns))
        return code.source

    def own_regex(self, node: ast.expr, code: Code) -> str:
        """The source for a regular expression, which is compiled now if it is the policy's own."""
        if not isinstance(code.value, str):
            return code.source
        if re.search("[\1-\b]", code.value):
            self.fail(
                node, "quotes turn \\b and \\1 into other characters: put r before them, as in r'\\bx'."
            )
        try:
            return self.scope.constant(Regex(code.value))
        except Mismatch as error:
            self.fail(node, f"{error}.")

    def check_queue(self, node: ast.expr, queue: object) -> None:
        """The argument of `may_use`, which also reads `l.qname`."""
        self.scope.found.resources.add("qname")
        if not isinstance(queue, str):
            return
        if not re.fullmatch(r"[^\s,@*?[\]|&!()]+", queue):
            self.fail(node, "may_use takes the name of one queue, with no host and no pattern.")
        self.scope.found.queues.add(queue)

    def on_ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> Code:
        outer = self.loops
        clauses: list[tuple[str, str, int, str]] = []  # variable, list, the steps before its body, tests
        self.loops = dict(outer)
        for loop in node.generators:
            source = self.visit(loop.iter)
            if not isinstance(loop.target, ast.Name) or loop.is_async:
                self.loops = outer
                self.fail(loop.target, "a loop takes one name; over a table it gives the keys.")
            if not kinds.fits(source.kind, "list"):
                self.loops = outer
                self.fail(loop.iter, f"a loop needs a list or a table, not {kinds.noun(source.kind)}.")
            variable = f"v{loop.target.col_offset}"
            kind = "text" if kinds.base(source.kind) == "table" else kinds.item_kind(source.kind)
            self.tried(loop.iter, items, source)
            self.loops[loop.target.id] = Code(variable, kind, examples=samples.items(source.samples))
            before = self.steps
            tests = "".join(f" if {self.visit(test).source}" for test in loop.ifs)
            clauses.append((variable, source.source, before, tests))
        item, self.loops = self.visit(node.elt), outer
        ends = [before for _, _, before, _ in clauses[1:]] + [self.steps]
        loops = " ".join(
            f"for {variable} in loop(rule.budget, {values}, {1 + end - before}){tests}"
            for (variable, values, before, tests), end in zip(clauses, ends, strict=True)
        )
        self.steps = clauses[0][2] + 10  # the body is charged for here, and not by a loop around this one
        text = f"tuple([{item.source} {loops}])"
        if not outer and "kept" in text:
            text = f"(lambda kept: {text})({{}})"
        return Code(text, f"list:{item.kind}", examples=samples.bag(item.samples))

    on_GeneratorExp = on_SetComp = on_ListComp


def _union(codes: Iterable[Code]) -> Samples:
    return samples.distinct(*(code.samples for code in codes))


def _is_collection(code: Code) -> bool:
    return any(isinstance(sample.value, tuple | dict) for sample in code.samples)


def as_one_kind(code: Code, scope: Scope) -> Code:
    """Code that gives either an amount or a plain number, changed so that it always gives the amount."""
    sorts = samples.sorts(code.samples)
    for kind in (Size, Duration):
        if sorts == {kind, float} and not any(sample.chooser for sample in code.samples):
            convert = scope.constant(lambda value, kind=kind: None if value is None else read_as(kind, value))
            return code._replace(source=f"{convert}({code.source})", examples=samples.of_kind(kind.noun))
    return code


def _item_samples(scope: Scope) -> Samples:
    """What `item` can be. Any mistake in `each` is reported where that is compiled."""
    if not isinstance(scope.each, str):
        return (
            samples.of_kind("any")
            if scope.each is None
            else samples.items(samples.of([kinds.freeze(scope.each)]))
        )
    each, scope.each, limits, parsed = scope.each, None, set(scope.limits), len(scope.parsed)
    with scope.recording(keep=False):
        code = translate(each, scope, [])
    scope.each, scope.limits = each, limits
    del scope.parsed[parsed:]
    return samples.items(code.samples)


def _snapshot() -> type:
    from jsvd.cluster.snapshot import Snapshot  # slow to import, and most policies never need it

    return Snapshot


def resource_name(name: str, scope: Scope) -> str:
    """The full name of a declared resource."""
    full = scope.resources.shortcuts.get(name, name)
    if full not in scope.resources.types:
        hint = suggest(name, scope.resources.types)
        advice = "A site's own resources are declared under [resources]."
        raise ExpressionError(f"unknown resource {name}.{hint} {advice}")
    scope.found.resources.add(full)
    return full


def _attribute_names(root: str, owner: Code) -> Iterable[str] | None:
    """The names that may follow a dot, where they are known at load."""
    if root == "cluster":
        return [
            name for name in {*dir(_snapshot()), *_snapshot().__annotations__} if not name.startswith("_")
        ]
    if isinstance(owner.value, dict):
        return list(owner.value)
    return TIME_PARTS if owner.kind == "time" else None if kinds.base(owner.kind) in ("table", "any") else ()
