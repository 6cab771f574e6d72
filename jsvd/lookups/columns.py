"""For `jsvd lint`: checks the columns that a policy names against the lookups as they are now.

It follows each expression as evaluation would, but for all jobs at once: in place of a value it keeps a list
of every part of a lookup that the value could be. So a column is found through lets, `each` and loops too.
"""

import ast
import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from jsvd.expression.rows import Row
from jsvd.expression.template import pieces_of
from jsvd.policy.errors import Diagnostic
from jsvd.policy.policy import Policy
from jsvd.policy.source import WrittenExpression

_Values = list[Any]


def check_columns(policy: Policy, lookups: Mapping[str, Any]) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """What will make a rule fail, and what is only doubtful. `lookups` has those that could be read."""
    follower = _Follower(lookups)
    expressions = policy.expressions if lookups else ()
    for _, rule in itertools.groupby(expressions, lambda one: (one.location.source, one.location.block)):
        follower.follow_rule([(written, tree) for written in rule for tree in _trees(written)])
    return list(dict.fromkeys(follower.mistakes)), list(dict.fromkeys(follower.warnings))


def _trees(written: WrittenExpression) -> Iterator[ast.expr]:
    texts = [written.text]
    if written.is_template:
        texts = [text for start, text, _ in pieces_of(written.text) if start is not None]
    for text in texts:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.replace("\n", " ").replace("\r", " ").strip(), mode="eval")
        yield tree.body


def _members(values: _Values) -> _Values:
    tables = (
        value.values() if isinstance(value, dict) else value
        for value in values
        if isinstance(value, dict | tuple)
    )
    return [member for table in tables for member in table if isinstance(member, dict | tuple)]


def _items(values: _Values) -> _Values:
    """What a loop goes over. Over a table it gives the keys, which have no columns."""
    return _members([value for value in values if isinstance(value, tuple)])


def _tested(tree: ast.expr) -> Iterator[object]:
    """The constants on the left of `in`: whoever asks whether a row has a column knows that it may not."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ast.Constant(name), [ast.In() | ast.NotIn()]):
                yield name


class _Follower:
    _written: WrittenExpression  # the one that is being followed

    def __init__(self, lookups: Mapping[str, Any]) -> None:
        self.mistakes: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self._lookups = lookups
        self._lets: dict[str, _Values] = {}
        self._item: _Values = []
        self._tested: set[object] = set()

    def follow_rule(self, expressions: list[tuple[WrittenExpression, ast.expr]]) -> None:
        self._item = []
        self._tested = {name for _, tree in expressions for name in _tested(tree)}
        # Twice, because `each` may read one let, and another let may read `item`.
        for self._written, tree in expressions * 2:
            values = self._values(tree, {"item": self._item})
            match self._written.location.key:
                case ("let", str(name)):
                    self._lets[name] = values
                case ("each",):
                    self._item = _items(values)

    def _finding(self, message: str, word: str) -> Diagnostic:
        location, text, _ = self._written
        start = max(text.find(f".{word}") + 1 or text.find(word), 0)
        return location.diagnostic(message, text, start, start + len(word))

    def _values(self, node: ast.AST, names: dict[str, _Values]) -> _Values:
        match node:
            case ast.Name(name):
                return names.get(name, [])
            case ast.Attribute(owner, name) | ast.Subscript(owner, ast.Constant(str(name))):
                return self._named(owner, name, names)
            case ast.Subscript(owner, key):
                self._values(key, names)
                owners = self._values(owner, names)
                return owners if isinstance(key, ast.Slice) else _members(owners)
            case (
                ast.ListComp(element, loops) | ast.GeneratorExp(element, loops) | ast.SetComp(element, loops)
            ):
                for loop in loops:
                    names = names | {ast.unparse(loop.target): _items(self._values(loop.iter, names))}
                    for test in loop.ifs:
                        self._values(test, names)
                return [tuple(self._values(element, names))]
            case ast.Call(ast.Name("values"), [table]):
                return [tuple(_members(self._values(table, names)))]
            case ast.Call(ast.Name("first"), [rows]):
                return _items(self._values(rows, names))
            case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
                self._check_membership(self._values(left, names), right, self._values(right, names))
                return []
            case ast.IfExp(test, yes, no):
                self._values(test, names)
                return self._values(yes, names) + self._values(no, names)
        parts = [value for child in ast.iter_child_nodes(node) for value in self._values(child, names)]
        return parts if isinstance(node, ast.BoolOp) else []

    def _check_membership(self, wanted: _Values, node: ast.expr, containers: _Values) -> None:
        row = next((one for one in _items(containers) if isinstance(one, Row)), None)
        if row is None or any(isinstance(one, dict) for one in wanted):
            return
        rows, column = ast.unparse(node), next(iter(row.columns.names), "NAME")
        advice = f"Look in one column, as in [row[{column!r}] for row in {rows}]."
        if row.columns.is_header:
            advice = f'Give the lookup key = "{column}", or format = "lines" if it has no column names.'
        self.warnings.append(
            self._finding(f"{rows} is a list of whole rows, so no name is in it. {advice}", rows)
        )

    def _named(self, owner: ast.expr, name: str, names: dict[str, _Values]) -> _Values:
        match owner:
            case ast.Name("lookup") if "lookup" not in names:
                return [self._lookups.get(name)]
            case ast.Name("let") if "let" not in names:
                return self._lets.get(name, [])
        tables = [value for value in self._values(owner, names) if isinstance(value, dict)]
        headers = dict.fromkeys(table.columns for table in tables if isinstance(table, Row))
        is_unknown = headers and all(columns.lacks(name) for columns in headers)
        if is_unknown and name not in self._tested:
            columns = next(iter(headers))
            message = f"in {ast.unparse(owner)}, {columns.complaint(name)}"
            if columns.is_wrong(name):
                self.mistakes.append(self._finding(message, name))
            else:
                self.warnings.append(self._finding(f"{message} It reads as absent.", name))
        return [table.get(name) for table in tables]
