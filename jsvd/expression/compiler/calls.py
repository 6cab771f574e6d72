"""Compiles calls of functions, and the loops that are mostly their arguments."""

import ast
import re

from jsvd.expression import kinds, samples
from jsvd.expression.compiler.result_samples import result_samples
from jsvd.expression.compiler.walk import Walk
from jsvd.expression.errors import Mismatch
from jsvd.expression.functions import FUNCTIONS, IN_MESSAGES
from jsvd.expression.namespace import Code
from jsvd.expression.operators import items
from jsvd.expression.patterns import Patterns
from jsvd.expression.regexes import Regex
from jsvd.expression.windows import Window
from jsvd.job.text import plural, suggest

_METHOD_HINT = " For a prefix or a suffix, use matches(text, 'abc*')."


class Calls(Walk):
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
        self.namespace.found.clock |= function.clock == "exact"
        if name == "during" and isinstance(codes[0].value, Window):
            self.namespace.found.windows.add(codes[0].value)
        elif function.clock == "minute":
            self.namespace.found.minute = True
        if "like?" in function.takes:
            codes = self.beside_text(codes)
        strict, flag = self.strictness(*codes) if function.orders else (True, "")
        regex = self.compiled_regex(node.args[1], codes[1]) if name in ("regex", "capture") else ""
        examples = self.checked(node, result_samples, name, [code.samples for code in codes], strict)
        sources = [code.source for code in codes]
        if name == "matches":
            sources[1] = self.compiled_patterns(codes[1])
        elif regex:
            sources[1] = regex
        elif name == "may_use":
            self.check_queue(node.args[0], codes[0].value)
        elif name == "text":
            sources[0] = self.weighed(codes[0]).source
        self.namespace.found.reads |= function.reads
        sources[:0] = ["job"] * bool(function.reads)
        sources[:0] = ["rule.budget"] * function.costly + ["rule.timestamp"] * bool(function.clock)
        prefix = "m" if self.message and name in IN_MESSAGES else "f"
        return self.derived(f"{prefix}_{name}({', '.join(sources)}{flag})", kind, examples, *codes)

    def compiled_patterns(self, code: Code) -> str:
        """The source for the patterns of `matches`, which are compiled now if they are the policy's own."""
        patterns = code.value if isinstance(code.value, tuple) else (code.value,)
        if all(isinstance(pattern, str) for pattern in patterns):
            return self.namespace.constant(Patterns(None, patterns))
        return code.source

    def compiled_regex(self, node: ast.expr, code: Code) -> str:
        """The source for a regular expression, which is compiled now if it is the policy's own."""
        if not isinstance(code.value, str):
            return code.source
        if re.search("[\1-\b]", code.value):
            self.fail(
                node, "quotes turn \\b and \\1 into other characters: put r before them, as in r'\\bx'."
            )
        try:
            return self.namespace.constant(Regex(code.value))
        except Mismatch as error:
            self.fail(node, f"{error}.")

    def check_queue(self, node: ast.expr, queue: object) -> None:
        """The argument of `may_use`, which also reads `l.qname`."""
        self.namespace.found.resources.add("qname")
        if not isinstance(queue, str):
            return
        if not re.fullmatch(r"[^\s,@*?[\]|&!()]+", queue):
            self.fail(node, "may_use takes the name of one queue, with no host and no pattern.")
        self.namespace.found.queues.add(queue)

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
