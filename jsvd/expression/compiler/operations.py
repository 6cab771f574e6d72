"""Compiles logic, arithmetic and comparisons."""

import ast
import functools
import itertools
from datetime import datetime

from jsvd.expression import kinds, samples
from jsvd.expression.budget import Budget
from jsvd.expression.compiler.result_samples import with_lists
from jsvd.expression.compiler.walk import Walk, all_samples
from jsvd.expression.namespace import UNKNOWN, Code
from jsvd.expression.operators import OPERATORS
from jsvd.job.values import Duration, Size

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_SIGNS = {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%"}


class Operations(Walk):
    def on_BoolOp(self, node: ast.BoolOp) -> Code:
        codes = [self.visit(value) for value in node.values]
        if isinstance(node.op, ast.Or):
            codes = self.unify(node.values, codes)
        word = " or " if isinstance(node.op, ast.Or) else " and "
        source = word.join(code.source for code in codes)
        return Code(f"({source})", kinds.either([code.kind for code in codes]), examples=all_samples(codes))

    def on_IfExp(self, node: ast.IfExp) -> Code:
        yes, no = self.unify((node.body, node.orelse), [self.visit(node.body), self.visit(node.orelse)])
        source = f"({yes.source} if {self.visit(node.test).source} else {no.source})"
        return Code(source, kinds.either([yes.kind, no.kind]), examples=all_samples([yes, no]))

    def on_UnaryOp(self, node: ast.UnaryOp) -> Code:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Not):
            return Code(f"(not {operand.source})", "bool")
        if not isinstance(node.op, ast.USub) or not kinds.fits(operand.kind, "amount"):
            self.fail(node, "only a number, a size or a duration can be negated, with -.")
        if isinstance(operand.value, int | float):
            return self.namespace.literal(-operand.value)
        examples = self.tried(node, OPERATORS["Mult"], operand, self.namespace.literal(-1))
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
        left, right = self.beside_text([left, right])
        strict, flag = self.strictness(left, right)
        call = functools.partial(OPERATORS[name], strict=strict) if name == "Add" else OPERATORS[name]
        source = f"{name}({left.source}, {right.source}{flag if name == 'Add' else ''})"
        examples = self.tried(node, call, left, right)
        if samples.sorts(examples) & {str, tuple, object} and name == "Add":
            source = f"copied(rule.budget, {source})"
            examples = with_lists(examples, left.samples + right.samples)
        if samples.sorts(examples) & {Size, Duration, datetime}:  # it may read text, or ask for the time zone
            self.steps += 60 if samples.sorts(all_samples([left, right])) & {str, datetime} else 10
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
            self.namespace.limits -= left.optional
            return f"({left.source} {'is' if isinstance(op, ast.Is) else 'is not'} None)"
        if isinstance(op, ast.In | ast.NotIn):
            if kinds.base(right.kind) not in ("list", "table", "text", *kinds.OPEN):
                self.fail(second, f"in needs a list, a table or text, not {kinds.noun(right.kind)}.")
            if right.source in ("job.l", "job.soft") and isinstance(left.value, str):
                self.resource(first, left.value)
            for value in right.value if isinstance(right.value, tuple) else ():
                self.check_pair(node, left, self.read_as(second, self.namespace.literal(value), left.kind))
            if right.value is UNKNOWN and right.kind == "list:text":
                self.check_pair(node, left, right._replace(kind="text"))
            an_item = right._replace(value=UNKNOWN, examples=samples.items(right.samples))
            left, _ = self.beside_text([left, an_item])
            self.tried(node, functools.partial(OPERATORS["contains"], Budget()), left, right)
            self.check_key(first, right, left)
            if _is_collection(left):
                left, right = self.weighed(left), self.weighed(right)
            test = f"contains(rule.budget, {left.source}, {right.source}{self.strictness(left, right)[1]})"
            return test if isinstance(op, ast.In) else f"not {test}"
        left, right = self.unify((first, second), [left, right])
        self.check_pair(node, left, right)
        left, right = self.beside_text([left, right])
        strict, flag = self.strictness(left, right)
        if isinstance(op, _ORDERINGS):
            self.namespace.limits |= (left.optional | right.optional) - self.tested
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


def _is_collection(code: Code) -> bool:
    return any(isinstance(sample.value, tuple | dict) for sample in code.samples)
