"""What all parts of the compiler share: visiting a node, reporting a mistake, and matching up kinds."""

import ast
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from jsvd.expression import kinds, samples
from jsvd.expression.errors import ExpressionError, Mismatch
from jsvd.expression.functions import weigh
from jsvd.expression.meaning import read_as
from jsvd.expression.namespace import INVALID, UNKNOWN, Code, Namespace
from jsvd.expression.samples import Samples
from jsvd.job.text import suggest
from jsvd.job.values import Duration, Size
from jsvd.job.verdicts import SIDES

# The work of each node in a loop's body, apart from what it charges for itself: see `budget`.
_STEPS: dict[type, int] = {ast.Call: 5, ast.BinOp: 10, ast.Compare: 5, ast.Subscript: 4, ast.Attribute: 3}
_WORTH_CACHING = (
    ast.Call,
    ast.BinOp,
    ast.Compare,
    ast.Subscript,
    ast.ListComp,
    ast.GeneratorExp,
    ast.SetComp,
)


class Walk:
    """Walks one expression. `line` is its text, without the first `margin` characters of white space."""

    def __init__(
        self, line: str, margin: int, namespace: Namespace, errors: list[ExpressionError], message: bool
    ) -> None:
        self.message = message  # whether the expression is part of one
        self.steps = 0  # the work of the nodes so far, were they in a loop
        self.line, self.margin, self.namespace, self.errors = line, margin, namespace, errors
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
        return isinstance(node, _WORTH_CACHING) and self.loops.keys().isdisjoint(names)

    def read_as(self, node: ast.expr, code: Code, kind: str) -> Code:
        """Text known at load, read as the size, duration, time or window that it stands for."""
        reader = kinds.READERS.get(kind)
        is_convertible = isinstance(code.value, str) or (kind == "window" and code.value is not UNKNOWN)
        if reader is None or not is_convertible:
            return code
        try:
            return self.namespace.literal(reader(code.value))
        except (TypeError, ValueError) as error:
            self.fail(node, f"{error}.")

    def unify(self, nodes: Iterable[ast.expr], codes: list[Code]) -> list[Code]:
        """If one of `codes` is a size, a duration or a time, read the text literals among them as that."""
        kind = next((code.kind for code in codes if code.kind in kinds.READERS), "")
        return [self.read_as(node, code, kind) for node, code in zip(nodes, codes, strict=True)]

    def beside_text(self, codes: list[Code]) -> list[Code]:
        """Operands that may meet text. The 0 in `l.h_rt or 0` becomes a duration, so '30m' is minutes."""
        if not any(samples.sorts(code.samples) & {str, object} for code in codes):
            return codes
        return [as_one_kind(code, self.namespace) for code in codes]

    def weighed(self, code: Code) -> Code:
        """An operand that will be gone through whole, with the charge for that."""
        return code._replace(source=f"{self.namespace.constant(weigh)}(rule.budget, {code.source})")

    def strictness(self, *codes: Code) -> tuple[bool, str]:
        """The `strict` of an operation on these (see `meaning`), and the source that passes it."""
        strict = not samples.has_job_text(*(code.samples for code in codes))
        return strict, "" if strict else ", strict=False"

    @staticmethod
    def derived(source: str, kind: str, examples: Samples, *parts: Code) -> Code:
        """Code that is absent whenever one of `parts` is."""
        return Code(source, kind, UNKNOWN, frozenset().union(*(part.optional for part in parts)), examples)

    def resource(self, node: ast.expr, name: str, tail: str = "") -> str:
        try:
            return resource_name(name, self.namespace)
        except ExpressionError as error:
            self.fail(node, error.message, tail)

    def check_key(self, node: ast.expr, owner: Code, key: Code) -> None:
        if any(isinstance(s.value, dict) for s in owner.samples) and not kinds.fits(key.kind, "key"):
            problem = f"a table's keys are text, so {kinds.noun(key.kind)} is never one of them."
            self.errors.append(self.mistake(node, problem, warning=True))

    def check_pair(self, node: ast.expr, left: Code, right: Code) -> None:
        """Check that two values can be compared, and record the name of a PE or a queue among them."""
        if not kinds.comparable(left.kind, right.kind):
            lists = "list" in (kinds.base(left.kind), kinds.base(right.kind))
            hint = " Use in." if lists else " Read text with number()." if left.kind == "text" else ""
            self.fail(node, f"{kinds.noun(left.kind)} is compared with {kinds.noun(right.kind)}.{hint}")
        if isinstance(right.value, str) and left.source == "job.pe":
            self.namespace.found.pes.add(right.value)
        if isinstance(left.value, str) and right.source == "job.queues":
            self.namespace.found.queues.add(left.value)
        if left.source == "job.side" and right.value not in (UNKNOWN, *SIDES):
            self.fail(node, "side is 'client' or 'server'.")


def all_samples(codes: Iterable[Code]) -> Samples:
    return samples.distinct(*(code.samples for code in codes))


def as_one_kind(code: Code, namespace: Namespace) -> Code:
    """Code that gives either an amount or a plain number, changed so that it always gives the amount."""
    sorts = samples.sorts(code.samples)
    for kind in (Size, Duration):
        if sorts == {kind, float} and not any(sample.chooser for sample in code.samples):
            convert = namespace.constant(
                lambda value, kind=kind: None if value is None else read_as(kind, value)
            )
            return code._replace(source=f"{convert}({code.source})", examples=samples.of_kind(kind.noun))
    return code


def resource_name(name: str, namespace: Namespace) -> str:
    """The full name of a declared resource."""
    full = namespace.resources.shortcuts.get(name, name)
    if full not in namespace.resources.types:
        hint = suggest(name, namespace.resources.types)
        advice = "A site's own resources are declared under [resources]."
        raise ExpressionError(f"unknown resource {name}.{hint} {advice}")
    namespace.found.resources.add(full)
    return full
