"""What can be wrong with a policy, at load and for one job."""

from dataclasses import dataclass

from jsvd.job.errors import JsvdError
from jsvd.job.text import printable


@dataclass(frozen=True)
class Diagnostic:
    """One mistake or warning in a policy or a table of cases. `str()` shows it as `jsvd lint` does."""

    file: str
    line: int | None
    rule: str | None
    key: str
    message: str
    source: str = ""  # the text at fault, and the part of it under the caret
    start: int = 0
    end: int = 0
    noun: str = "rule"  # what `rule` names: in a table of tests, a case

    def __str__(self) -> str:
        where = ", ".join(filter(None, (self.rule and f'{self.noun} "{self.rule}"', self.key)))
        location = f"{self.file}:{self.line}" if self.line else self.file
        head = ": ".join(filter(None, (location, where, self.message)))
        if not self.source:
            return printable(head)
        left = max(0, self.start - 60)
        source = self.source.replace("\n", " ").replace("\t", " ")
        carets = "^" * min(60, max(1, self.end - self.start))
        indent = " " * len(printable(source[left : self.start]))
        return f"{printable(head)}\n    {printable(source[left : left + 140])}\n    {indent}{carets}"


class PolicyError(JsvdError):
    """All the mistakes in a policy, or in a table of test cases."""

    def __init__(self, mistakes: list[Diagnostic]) -> None:
        super().__init__("\n".join(map(str, mistakes)))
        self.mistakes = mistakes


class RuleFailure(JsvdError):
    """A site's own code failed in a worker. The text is for the log; `where` is its traceback.

    It is `lasting` if it would come back on every try, as a bug does and a timeout does not.
    """

    def __init__(self, message: str, where: str = "", lasting: bool = False) -> None:
        super().__init__(message)
        self.where, self.lasting = where, lasting


class LastingFault(JsvdError):
    """A rule cannot work until the administrator fixes something. Submitters see the text."""
