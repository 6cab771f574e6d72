"""Checks an expression, which is a subset of Python, and translates it to the source that runs for each job.

Theory of operation
-------------------
All the work is done once, when the policy loads. `translate` parses the text with Python's own parser.
`_Translator` then walks the tree from the leaves up, and returns a Code for each node. Its parts are in
`names`, `operations` and `calls`, and what they share is in `walk`. Finally `Namespace.function` turns the
Code of the root into an ordinary function. For example, `l.h_vmem * slots > '1T'` becomes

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
- The *Namespace* holds what the expression may name (resources, data, lets, lookups), and collects its uses.

The walk does five things:

1. It allows only known syntax. A node of type X is handled by the method `on_X`, and a node with no such
   method is an error. The generated source holds only our own words: each string and number of the policy
   is stored in the Namespace under a generated name. Text from a job is only a value, and is never parsed.
2. It checks kinds, so that comparing a size with a duration is an error at load, and not for some job.
   What only the samples show, such as a list that holds both, is a warning: see `samples`.
3. It converts quoted text. Beside a size, a duration or a time, a text literal is read as that kind
   (`unify`). So '1T' is parsed once, and a typing mistake in it is found at load.
4. It records in `namespace.found` each field, variable and lookup that is read, and any use of the clock or
   the cluster. The reply cache and the hiding of secrets rely on this record, so a new name or function must
   add to it: see Dependencies.
5. It bounds the work. Loops and costly functions are charged to the job's Budget, and a part of a loop that
   does not depend on the loop's variable is worked out only once.

An error does not end the walk. `fail` raises it, the `visit` of that node adds it to the list of errors, and
the node becomes INVALID. The rest of the expression is still checked, so all errors are reported together.
"""

import ast
import re
import warnings

from jsvd.expression import kinds, samples
from jsvd.expression.compiler.calls import Calls
from jsvd.expression.compiler.names import Names
from jsvd.expression.compiler.operations import Operations
from jsvd.expression.errors import ExpressionError
from jsvd.expression.namespace import INVALID, Code, Namespace
from jsvd.expression.samples import Samples

_LENGTH_LIMIT = 20_000


def translate(text: str, namespace: Namespace, errors: list[ExpressionError], message: bool = False) -> Code:
    """Adds every mistake in `text` to `errors`; the code is of use only if they are all warnings."""
    flat = text.replace("\n", " ").replace("\r", " ")
    line = flat.lstrip()
    margin = len(flat) - len(line)
    try:
        if len(line) > _LENGTH_LIMIT:
            raise SyntaxError(f"it is over {_LENGTH_LIMIT:,} characters long; put long lists under [data]")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(line, mode="eval").body
        code = _Translator(line, margin, namespace, errors, message).visit(tree)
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


class _Translator(Names, Operations, Calls):
    def item_samples(self) -> Samples:
        """Any mistake in `each` is reported where that is compiled."""
        namespace, each = self.namespace, self.namespace.each
        if each is None:
            return samples.of_kind("any")
        if not isinstance(each, str):
            return samples.items(samples.of([kinds.freeze(each)]))
        namespace.each, limits = None, set(namespace.limits)
        with namespace.recording(keep=False):
            code = translate(each, namespace, [])
        namespace.each, namespace.limits = each, limits
        return samples.items(code.samples)
