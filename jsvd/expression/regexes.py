"""Regular expressions, for `regex` and `capture`. RE2 never backtracks, so its time is linear in the text."""

import functools
from typing import Any

from jsvd.expression.budget import STEPS, Budget
from jsvd.expression.errors import Mismatch

_MEMORY = 1 << 20  # for one pattern. RE2 keeps the last 128.
# At worst RE2 tries every instruction of a pattern on every character, and nothing tells beforehand whether
# it will. Charging all of that would refuse a plain pattern on a megabyte, so this is about a fifth of it.
_TRIES_PER_STEP = 64


class Regex:
    def __init__(self, pattern: str) -> None:
        """Raises Mismatch."""
        import re2  # a large library, which most policies never need

        try:
            self._compiled = re2.compile(_encoded(pattern), _options(re2))
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")[:120]
            hint = " (RE2 has no lookaround or backreferences)" * ("perl" in cause or "escape" in cause)
            raise Mismatch(f"{pattern[:80]!r} is not a regular expression: {cause}{hint}") from None
        self._size: int = self._compiled.programsize

    @classmethod
    def for_one_job(cls, budget: Budget, pattern: str) -> "Regex":
        """A pattern from a lookup or from the job. The work of compiling it is known only afterwards."""
        budget.spend(50 + 5 * len(pattern))
        try:
            regex = cls(pattern)
        except Mismatch:
            budget.spend(STEPS // 4)
            raise
        budget.spend(5 * regex._size)
        return regex

    def capture(self, budget: Budget, text: str) -> str | None:
        """The first group of the first match, or with no group the whole match."""
        match = self.search(budget, text)
        found = match[min(1, self._compiled.groups)] if match else None
        return None if found is None else str(found.decode(errors="surrogatepass"))

    def search(self, budget: Budget, text: str) -> Any:
        budget.spend(15 + self._size * len(text) // _TRIES_PER_STEP)
        return self._compiled.search(_encoded(text))


def _encoded(text: str) -> bytes:
    """A byte that is not UTF-8 is a lone surrogate in a job's text. RE2 takes that as one character."""
    return text.encode(errors="surrogatepass")


@functools.cache
def _options(re2: Any) -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, _MEMORY
    return options
